"""One of two ranks. Rank 0 is the server; rank 1 starts trainers, kills one, and checks the server.

Rank 1 prints `ok NAME` or `FAILED NAME` for each part of the story.
"""

import contextlib
import functools
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import control
import model
import server
import torch

HOST = os.environ["MASTER_ADDR"]
PORT = int(os.environ["MASTER_PORT"])
# Rank 1 holds a connection to this port for as long as it needs the server.
LEASE_PORT = PORT + 1
HALFWAY = model.LAYERS // 2
PROMPT = torch.linspace(-1, 2, model.WIDTH)


def host_server() -> None:
    listener = socket.create_server((HOST, PORT))
    threading.Thread(target=server.Server().serve, args=(listener,), daemon=True).start()
    with socket.create_server((HOST, LEASE_PORT)) as leases, leases.accept()[0] as lease:
        lease.recv(1)


def ask(what: str, seconds: float = 30, **details: object) -> control.Message:
    with contextlib.closing(control.connect(HOST, PORT, seconds)) as connection:
        connection.send(ask=what, **details)
        return connection.receive()


def status_once(holds: Callable[[control.Message], bool], seconds: float) -> control.Message:
    """The first status of which it holds, or the last one within the time."""
    deadline = time.monotonic() + seconds
    while not holds(status := ask("status")) and time.monotonic() < deadline:
        time.sleep(0.02)
    return status


@functools.cache
def reference(version: int) -> tuple[int, torch.Tensor]:
    weights = list(model.trained(version))
    output = model.forward((layer.double() for layer in weights), PROMPT.double())
    return model.checksum(weights), output


def serves(version: int) -> bool:
    checksum, output = reference(version)
    try:
        answer = ask("infer", seconds=5, input=PROMPT.tolist())
        audit = ask("audit", seconds=5)
    except TimeoutError:
        print("the server did not answer", flush=True)
        return False
    return (
        answer["version"] == version
        and bool((torch.tensor(answer["output"]) - output).abs().max() < 1e-4)
        and audit == {"version": version, "checksum": checksum}
    )


@contextlib.contextmanager
def trainer(*options: str) -> Iterator[subprocess.Popen[bytes]]:
    program = Path(__file__).with_name("trainer.py")
    with subprocess.Popen([sys.executable, program, HOST, f"--port={PORT}", *options]) as process:
        try:
            yield process
        finally:
            process.kill()


def story() -> Iterator[tuple[str, bool]]:
    with trainer("--stall-in=3") as first:
        reference(2)

        def stalled(status: control.Message) -> bool:
            return (status["version"], status["awaited_layer"]) == (2, HALFWAY)

        status = status_once(lambda now: stalled(now) or first.poll() is not None, 60)
        yield "two_versions_and_half_of_a_third", stalled(status)
        if not stalled(status):
            return
        yield "serves_during_broadcast", serves(2)
        yield "slow_trainer_is_no_fault", not ask("status")["faults"]
        # Both ranks are on one machine, and so read one clock.
        killed_at = time.time()
        first.kill()
        faults = status_once(lambda now: bool(now["faults"]), 10)["faults"]

    noticed = [(fault["kind"], fault["layer"]) for fault in faults] == [("NcclError", HALFWAY)]
    yield "nccl_reports_death", noticed
    if not noticed:
        return
    notice, abort = faults[0]["noticed_at"] - killed_at, faults[0]["abort_seconds"]
    print(
        f"noticed {1000 * notice:.0f} ms after the kill, aborted in {1000 * abort:.0f} ms",
        flush=True,
    )
    yield "notice_within_2_s", 0 <= notice < 2
    yield "abort_within_1_s", abort < 1
    yield "keeps_last_complete_version", serves(2)

    # As a trainer would that died between getting its id and using it.
    ask("join")
    status = status_once(lambda now: len(now["faults"]) == 2 and not now["trainers"], 5)
    yield "gives_up_abandoned_init", len(status["faults"]) == 2 and not status["trainers"]

    with trainer("--last=4") as second:
        reference(4)
        yield "new_trainer_finishes", second.wait(60) == 0
    yield "serves_new_version", serves(4)
    unchanged = status | {"version": 4}
    yield "leaving_is_no_fault", status_once(lambda now: now == unchanged, 5) == unchanged


def main() -> int:
    if os.environ["RANK"] == "0":
        host_server()
        return 0
    failed = False
    with contextlib.closing(control.connect(HOST, LEASE_PORT)):
        for name, passed in story():
            print("ok" if passed else "FAILED", name, flush=True)
            failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
