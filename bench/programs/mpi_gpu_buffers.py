"""One rank of a plain Open MPI job on GPU memory. Its argument is the path of libmpi.so.

Rank 0 prints `ok NAME` for each check, and then `figures` with medians in microseconds.
"""

import ctypes
import json
import os
import statistics
import sys
import time
from collections.abc import Callable

import cupy
import numpy as np

COUNTS = (1009, 1 << 18, 1 << 24)
RANK = int(os.environ["OMPI_COMM_WORLD_RANK"])
SIZE = int(os.environ["OMPI_COMM_WORLD_SIZE"])


def numbers(seed: int, rank: int, count: int) -> np.ndarray:
    """Small and whole, so that sums are exact in any order."""
    return np.random.default_rng([seed, rank]).integers(1, 1 << 16, count).astype(np.float32)


def median_time(call: Callable[[], None]) -> float:
    times = []
    for _ in range(21):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) * 1e6


def main() -> None:
    cupy.cuda.Device(RANK % cupy.cuda.runtime.getDeviceCount()).use()
    sent, received = cupy.zeros(max(COUNTS), "f"), cupy.zeros(max(COUNTS), "f")
    buffers = [ctypes.c_void_p(array.data.ptr) for array in (sent, received)]
    mpi = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
    world, floats, plus = (
        ctypes.byref(ctypes.c_char.in_dll(mpi, f"ompi_mpi_{name}"))
        for name in ("comm_world", "float", "op_sum")
    )
    assert mpi.MPI_Init(None, None) == 0
    before, after = (RANK - 1) % SIZE, (RANK + 1) % SIZE

    def send() -> None:
        out, back = (buffers[0], count, floats, after, 0), (buffers[1], count, floats, before, 0)
        assert mpi.MPI_Sendrecv(*out, *back, world, None) == 0

    def all_reduce() -> None:
        assert mpi.MPI_Allreduce(*buffers, count, floats, plus, world) == 0

    figures = {}
    for seed, (call, sources) in enumerate(((send, [before]), (all_reduce, list(range(SIZE))))):
        for count in COUNTS:
            sent[:count].set(numbers(seed + count, RANK, count))
            received.fill(np.nan)
            cupy.cuda.Device().synchronize()
            call()
            expected = sum(numbers(seed + count, source, count) for source in sources)
            assert np.array_equal(received[:count].get(), expected), (call.__name__, count)
            if RANK == 0:
                print(f"ok {call.__name__} of {count}", flush=True)
        figures[f"{call.__name__} 64 MiB"] = median_time(call)
    assert mpi.MPI_Finalize() == 0
    if RANK == 0:
        print("figures", json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
