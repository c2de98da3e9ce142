"""An inference server that takes new weights from trainers, and outlives them."""

import argparse
import contextlib
import math
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import control
import model
import torch

import nccl


def log(line: str) -> None:
    print(f"server: {line}", flush=True)


class Server:
    def __init__(self) -> None:
        self.version = 0
        # An update fills the spare, so that one which breaks off harms nothing.
        self.live, self.spare = model.allocate(), model.allocate()
        self.spare_lock = threading.Lock()
        self.awaited_layer: int | None = None
        self.trainers: set[control.Connection] = set()
        self.faults: list[control.Message] = []
        torch.cuda.synchronize()

        # An update's stream stops while it waits for the trainer, so requests need their own.
        # PyTorch deals streams out of a pool for each priority, and trainers use the other pool.
        stream = torch.cuda.Stream(priority=-1)
        # The live weights are read and swapped on this one thread only.
        self.engine = ThreadPoolExecutor(1, initializer=torch.cuda.set_stream, initargs=(stream,))
        # CUDA loads a kernel at its first use, and would wait for a stopped stream to do so.
        self.engine.submit(self.infer, [0.0] * model.WIDTH).result()

    def infer(self, values: list[float]) -> control.Message:
        output = model.forward(self.live, torch.tensor(values, dtype=torch.float32, device="cuda"))
        return {"version": self.version, "output": output.tolist()}

    def audit(self) -> control.Message:
        return {"version": self.version, "checksum": model.checksum(self.live)}

    def swap(self, version: int) -> None:
        self.live, self.spare, self.version = self.spare, self.live, version

    def update(self, communicator: nccl.Communicator, version: int, checksum: int) -> None:
        start = time.monotonic()
        with torch.cuda.stream(communicator.stream):
            for index, layer in enumerate(self.spare):
                # So that what a broken update left here cannot pass for this one.
                layer.fill_(math.nan)
                self.awaited_layer = index
                communicator.broadcast(layer, control.TRAINER_RANK)
            milliseconds = 1000 * (time.monotonic() - start)
            if model.checksum(self.spare) != checksum:
                raise ValueError(f"version {version} does not match its checksum")
        self.engine.submit(self.swap, version).result()
        log(f"serving version {version}, received in {milliseconds:.0f} ms")

    def give_up(self, communicator: nccl.Communicator, error: Exception, layer: int | None) -> None:
        noticed_at = time.time()
        communicator.abort()
        self.faults.append(
            {
                "kind": type(error).__name__,
                "layer": layer,
                "noticed_at": noticed_at,
                "abort_seconds": time.time() - noticed_at,
            }
        )
        log(f"dropped a trainer and still serving version {self.version}: {error}")

    def follow(self, trainer: control.Connection, communicator: nccl.Communicator) -> None:
        try:
            # An id is good for one communicator only.
            identity = nccl.unique_id()
            trainer.send(id=identity.hex(), version=self.version)
            communicator.join(identity, control.SERVER_RANK, 2, trainer.closed_by_peer)
        except (nccl.NcclError, OSError) as error:
            self.give_up(communicator, error, None)
            return
        log("a trainer joined")
        while True:
            offer = trainer.receive()
            # Held through an abort, as until then the GPU may still write to the spare.
            with self.spare_lock:
                try:
                    self.update(communicator, offer["version"], offer["checksum"])
                except (nccl.NcclError, TimeoutError, ValueError) as error:
                    self.give_up(communicator, error, self.awaited_layer)
                    return
                finally:
                    self.awaited_layer = None
            trainer.send(version=self.version)

    def answer(self, client: control.Connection) -> None:
        with contextlib.closing(client), contextlib.suppress(EOFError, ConnectionError):
            match client.receive():
                case {"ask": "infer", "input": values}:
                    client.send(**self.engine.submit(self.infer, values).result())
                case {"ask": "audit"}:
                    client.send(**self.engine.submit(self.audit).result())
                case {"ask": "status"}:
                    client.send(
                        version=self.version,
                        trainers=len(self.trainers),
                        awaited_layer=self.awaited_layer,
                        faults=self.faults,
                    )
                case {"ask": "join"}:
                    communicator = nccl.Communicator(torch.cuda.Stream())
                    self.trainers.add(client)
                    try:
                        self.follow(client, communicator)
                    finally:
                        communicator.abort()
                        self.trainers.remove(client)
                case _:
                    client.send(error="ask for infer, audit, status or join")

    def serve(self, listener: socket.socket) -> None:
        while True:
            client = control.Connection(listener.accept()[0])
            threading.Thread(target=self.answer, args=(client,), daemon=True).start()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("host", help="the address to listen on")
    parser.add_argument("--port", type=int, default=control.PORT)
    options = parser.parse_args()
    server = Server()
    with socket.create_server((options.host, options.port)) as listener:
        log(f"listening on {options.host}:{options.port}")
        server.serve(listener)


if __name__ == "__main__":
    main()
