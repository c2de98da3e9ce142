"""Just enough of libnccl.so.2 to broadcast tensors, and to get out if the peer is gone."""

import ctypes
import time
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p

import torch

SUCCESS = 0
IN_PROGRESS = 7
UINT8 = 1
UNSET = -(1 << 31)
# For a peer that is alive but stuck, which NCCL does not report.
PATIENCE_SECONDS = 60


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_ubyte * 128),)


class Config(ctypes.Structure):
    """ncclConfig_t as of 2.18. Later releases go by its size and version."""

    _fields_ = (
        ("size", c_size_t),
        ("magic", c_uint),
        ("version", c_uint),
        ("blocking", c_int),
        ("cgaClusterSize", c_int),
        ("minCTAs", c_int),
        ("maxCTAs", c_int),
        ("netName", c_char_p),
        ("splitShare", c_int),
    )


NON_BLOCKING = Config(ctypes.sizeof(Config), 0xCAFEBEEF, 21800, 0, UNSET, UNSET, UNSET, None, UNSET)

# By name and not by path, so that it is the library that PyTorch has loaded.
library = ctypes.CDLL("libnccl.so.2")
library.ncclGetUniqueId.argtypes = [POINTER(UniqueId)]
library.ncclCommInitRankConfig.argtypes = [
    POINTER(c_void_p),
    c_int,
    UniqueId,
    c_int,
    POINTER(Config),
]
library.ncclBroadcast.argtypes = [c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p]
library.ncclCommGetAsyncError.argtypes = [c_void_p, POINTER(c_int)]
library.ncclCommAbort.argtypes = [c_void_p]
library.ncclGetErrorString.restype = c_char_p
library.ncclGetLastError.argtypes = [c_void_p]
library.ncclGetLastError.restype = c_char_p


class NcclError(Exception):
    """NCCL reported a failure."""


def check(result: int) -> None:
    if result not in (SUCCESS, IN_PROGRESS):
        kind, detail = library.ncclGetErrorString(result), library.ncclGetLastError(None)
        raise NcclError((kind + b": " + detail).decode(errors="replace"))


def unique_id() -> bytes:
    made = UniqueId()
    check(library.ncclGetUniqueId(byref(made)))
    return bytes(made)


class Communicator:
    """Non-blocking, so that every wait is a loop here that can give up."""

    def __init__(self, stream: torch.cuda.Stream) -> None:
        self.stream = stream
        self.handle = c_void_p()

    def join(self, identity: bytes, rank: int, size: int, abandoned: Callable[[], bool]) -> None:
        """NCCL cannot see the death of a peer that it has not met, so the caller must."""
        # Also makes the GPU current in a thread that has not used it yet.
        self.stream.synchronize()
        packed = UniqueId.from_buffer_copy(identity)
        check(
            library.ncclCommInitRankConfig(
                byref(self.handle), size, packed, rank, byref(NON_BLOCKING)
            )
        )
        self.wait(abandoned=abandoned)

    def broadcast(self, tensor: torch.Tensor, root: int) -> None:
        """In place, on a contiguous tensor. Returns once the GPU has done it."""
        address, stream = tensor.data_ptr(), self.stream.cuda_stream
        check(
            library.ncclBroadcast(address, address, tensor.nbytes, UINT8, root, self.handle, stream)
        )
        # Synchronizing the stream instead would never return if the peer died.
        self.wait(done=self.stream.query)

    def wait(
        self,
        done: Callable[[], bool] = lambda: True,
        abandoned: Callable[[], bool] = lambda: False,
    ) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        state = c_int()
        while True:
            check(library.ncclCommGetAsyncError(self.handle, byref(state)))
            check(state.value)
            # While a call is in progress, its work may not be on the stream yet.
            if state.value == SUCCESS and done():
                return
            if abandoned():
                raise ConnectionError("the peer left before it joined")
            if time.monotonic() > deadline:
                raise TimeoutError(f"the peer did nothing for {PATIENCE_SECONDS} s")
            time.sleep(0.0002)

    def abort(self) -> None:
        """Frees the stream and the communicator, whatever has become of the peer."""
        handle, self.handle = self.handle, c_void_p()
        if handle:
            check(library.ncclCommAbort(handle))
            self.stream.synchronize()
