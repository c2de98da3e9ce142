"""Sends the server one version of the weights after another, from where the server has got to."""

import argparse
import contextlib
import itertools
import signal

import control
import model
import torch

import nccl


def train(server: control.Connection, last: int | None, stall_in: int | None) -> None:
    weights = model.allocate()
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    server.send(ask="join")
    welcome = server.receive()
    communicator = nccl.Communicator(stream)
    try:
        communicator.join(
            bytes.fromhex(welcome["id"]), control.TRAINER_RANK, 2, server.closed_by_peer
        )
        for version in itertools.count(welcome["version"] + 1):
            if last is not None and version > last:
                break
            for layer, values in zip(weights, model.trained(version), strict=True):
                layer.copy_(values)
            torch.cuda.synchronize()

            server.send(version=version, checksum=model.checksum(weights))
            for index, layer in enumerate(weights):
                if version == stall_in and index == len(weights) // 2:
                    print(f"trainer: stalled halfway through version {version}", flush=True)
                    signal.pause()
                communicator.broadcast(layer, control.TRAINER_RANK)
            server.receive()
            print(f"trainer: sent version {version}", flush=True)
    finally:
        # Also the way to leave when all is well: the server has confirmed all that was sent.
        communicator.abort()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("host", help="the server's name or address")
    parser.add_argument("--port", type=int, default=control.PORT)
    parser.add_argument("--last", type=int, metavar="VERSION", help="stop after this version")
    parser.add_argument(
        "--stall-in", type=int, metavar="VERSION", help="wait to be killed halfway through this one"
    )
    options = parser.parse_args()
    with contextlib.closing(control.connect(options.host, options.port)) as server:
        train(server, options.last, options.stall_in)


if __name__ == "__main__":
    main()
