"""The start of a rank that calls a preloaded library. It runs its argument as Python."""

import array
import ctypes
import os
import random
import sys

nccl = ctypes.CDLL(None)
nccl.ncclGetLastError.restype = ctypes.c_char_p
RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


class Id(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char * 128),)


def call(name, *arguments):
    if (result := getattr(nccl, name)(*arguments)) != 0:
        sys.exit(f"result {result}: {nccl.ncclGetLastError(None).decode()}")


def make_id():
    """By gangway, whatever this rank's mode, as if a rank that is switched on had sent it."""
    mode, made = os.environ.pop("GANGWAY_MODE", "auto"), Id()
    call("ncclGetUniqueId", ctypes.byref(made))
    os.environ["GANGWAY_MODE"] = mode
    return made


def join(config=None):
    comm = ctypes.c_void_p()
    call("ncclCommInitRankConfig", ctypes.byref(comm), RANKS, make_id(), RANK, config)
    return comm


def address_of(values):
    return ctypes.c_void_p(values.buffer_info()[0])


def values_of(rank, count):
    return array.array("B", random.Random(rank).randbytes(count))


def check_sum(comm, count=1000):
    """An all-reduce on the CPU."""
    values, total = (
        array.array("i", range(RANK + 1, RANK + 1 + count)),
        array.array("i", [-1]) * count,
    )
    buffers = address_of(values), address_of(total)
    call("ncclAllReduce", *buffers, ctypes.c_size_t(count), 2, 0, comm, None)
    first = RANKS * (RANKS + 1) // 2
    assert total == array.array("i", range(first, first + RANKS * count, RANKS))


def pass_message(comm, count):
    """From rank 0 to rank 1, on the CPU."""
    values = values_of(RANK, count)
    name = "ncclRecv" if RANK else "ncclSend"
    call(name, address_of(values), ctypes.c_size_t(count), 1, 1 - RANK, comm, None)
    assert values == values_of(0, count)


def say(*words):
    print(*words, flush=True)


exec(sys.argv[1])
