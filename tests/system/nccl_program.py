"""The start of a rank that calls a preloaded library. It runs its argument as Python."""

import ctypes
import os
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


exec(sys.argv[1])
