"""Running programs on one GPU, time-sliced or under MPS, or across several."""

import contextlib
import functools
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Command = Sequence[str | int | Path]

# Python tells only the main thread of a signal, and each program has a session of its own.
INTERRUPTED = threading.Event()


class RunError(Exception):
    """A program failed or outlasted its time."""


@dataclass(frozen=True)
class Output:
    out: str
    err: str


def end_programs_on_signals() -> None:
    """Otherwise they would go on, and keep the GPU."""

    def interrupt(_number: int, _frame: object) -> None:
        INTERRUPTED.set()
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # As under nohup.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)


def output_within(process: subprocess.Popen[str], seconds: int) -> tuple[str, str]:
    deadline = time.monotonic() + seconds
    while not INTERRUPTED.is_set():
        try:
            return process.communicate(timeout=0.2)
        except subprocess.TimeoutExpired:
            if time.monotonic() > deadline:
                raise
    raise KeyboardInterrupt


@dataclass(frozen=True)
class Sharing:
    """How the ranks share the GPUs, and the executor that gangway should then choose."""

    name: str
    executor: str
    variables: Mapping[str, str] = field(default_factory=dict)
    gpus: int = 1

    @property
    def at_once(self) -> bool:
        return self.executor == "fused"

    def run(self, command: Command, seconds: int, **variables: str) -> Output:
        if INTERRUPTED.is_set():
            raise KeyboardInterrupt
        words = [str(word) for word in command]
        with subprocess.Popen(
            words,
            env={**os.environ, **self.variables, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                out, err = output_within(process, seconds)
            except (subprocess.TimeoutExpired, KeyboardInterrupt) as reason:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                if isinstance(reason, KeyboardInterrupt):
                    raise
                out, err = process.communicate()
                err += f"\nkilled after {seconds} s"
        if process.returncode != 0:
            raise RunError(f"{' '.join(words)}\n{out[-3000:]}\n{err[-3000:]}")
        return Output(out, err)


@functools.cache
def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    if chosen := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return chosen.split(",")
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    return Sharing("", "").run(query, 60).out.split()


def gpu_name() -> str:
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "-i", visible_gpus()[0]]
    return Sharing("", "").run(query, 60).out.strip()


@contextlib.contextmanager
def across_gpus() -> Iterator[Sharing]:
    if len(visible_gpus()) < 2:
        raise RunError("this needs two GPUs")
    with tempfile.TemporaryDirectory() as nobody_home:
        variables = {"CUDA_MPS_PIPE_DIRECTORY": nobody_home}
        yield Sharing("separate GPUs", "fused", variables, len(visible_gpus()))


@contextlib.contextmanager
def time_sliced() -> Iterator[Sharing]:
    # An empty directory, so that no daemon of the machine's own is found.
    with tempfile.TemporaryDirectory() as nobody_home:
        first = {"CUDA_VISIBLE_DEVICES": visible_gpus()[0]}
        yield Sharing("time-sliced", "stream", {"CUDA_MPS_PIPE_DIRECTORY": nobody_home} | first)


@contextlib.contextmanager
def under_mps() -> Iterator[Sharing]:
    """A daemon of our own, which changes no setting of the GPU."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        variables = {"CUDA_MPS_PIPE_DIRECTORY": directory, "CUDA_MPS_LOG_DIRECTORY": directory}
        variables["CUDA_VISIBLE_DEVICES"] = visible_gpus()[0]
        environment = {**os.environ, **variables}
        subprocess.run(["nvidia-cuda-mps-control", "-d"], env=environment, check=True, timeout=30)
        try:
            yield Sharing("MPS", "fused", variables)
        finally:
            subprocess.run(
                ["nvidia-cuda-mps-control"],
                input=b"quit\n",
                env=environment,
                check=True,
                timeout=60,
            )
