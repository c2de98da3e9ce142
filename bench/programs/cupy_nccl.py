"""One rank of a plain CuPy job that calls NCCL through cupy.cuda.nccl.

Every rank can make every rank's data from a seed, and so works out with NumPy what it should get.
Rank 0 prints `ok NAME` or `FAILED NAME` for each check.
"""

import faulthandler
import os
import socket
import sys
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import cupy
import numpy as np
from cupy.cuda import nccl

SECONDS_PER_CHECK = 40
COUNTS = (1009, 1 << 22)
ID_BYTES = 128
NO_COLOR = -1
FLOAT = nccl.NCCL_FLOAT32


class Star:
    """A TCP connection from each rank to rank 0, which does not depend on what is being checked."""

    def __init__(self, rank: int, size: int) -> None:
        self.is_hub = rank == 0
        address = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
        self.links: list[socket.socket] = []
        if self.is_hub:
            with socket.create_server(address) as listener:
                self.links = [listener.accept()[0] for _ in range(size - 1)]
        while not self.links and not self.is_hub:
            try:
                self.links.append(socket.create_connection(address))
            except ConnectionRefusedError:
                time.sleep(0.05)

    def spread(self, message: bytes) -> bytes:
        """Rank 0's message, which must be as long as this rank's."""
        if not self.is_hub:
            return self.links[0].recv(len(message), socket.MSG_WAITALL)
        for link in self.links:
            link.sendall(message)
        return message

    def everywhere(self, holds: bool) -> bool:
        if self.is_hub:
            holds &= all([link.recv(1) == b"\1" for link in self.links])
        else:
            self.links[0].sendall(bytes([holds]))
        return self.spread(bytes([holds])) == b"\1"


@dataclass(frozen=True)
class Trial:
    comm: nccl.NcclCommunicator
    rank: int
    size: int
    count: int
    name: str

    @property
    def stream(self) -> int:
        return int(cupy.cuda.get_current_stream().ptr)

    def numbers(self, rank: int) -> np.ndarray:
        """Small and whole, so that sums are exact in any order."""
        random = np.random.default_rng([zlib.crc32(self.name.encode()), self.count, rank])
        return random.integers(1, 1 << 16, self.count).astype(np.float32)

    def gives(self, wanted: np.ndarray, call: Callable[[int, int], object]) -> bool:
        """The call gets the addresses of this rank's numbers and of a poisoned output."""
        # Both are copies from the host, so that CuPy has no kernel to compile.
        sent = cupy.asarray(self.numbers(self.rank))
        received = cupy.asarray(np.full_like(wanted, np.nan))
        call(sent.data.ptr, received.data.ptr)
        got = received.get()
        self.comm.check_async_error()
        return bool(np.array_equal(got, wanted))


def all_reduce(t: Trial) -> bool:
    return t.gives(
        np.sum([t.numbers(rank) for rank in range(t.size)], axis=0),
        lambda sent, out: t.comm.allReduce(sent, out, t.count, FLOAT, nccl.NCCL_SUM, t.stream),
    )


def all_gather(t: Trial) -> bool:
    return t.gives(
        np.concatenate([t.numbers(rank) for rank in range(t.size)]),
        lambda sent, out: t.comm.allGather(sent, out, t.count, FLOAT, t.stream),
    )


def broadcast(t: Trial) -> bool:
    root = t.size - 1
    return t.gives(
        t.numbers(root),
        lambda sent, out: t.comm.broadcast(sent, out, t.count, FLOAT, root, t.stream),
    )


def send_recv(t: Trial) -> bool:
    previous, following = (t.rank - 1) % t.size, (t.rank + 1) % t.size

    def pass_round_ring(sent: int, out: int) -> None:
        nccl.groupStart()
        t.comm.send(sent, t.count, FLOAT, following, t.stream)
        t.comm.recv(out, t.count, FLOAT, previous, t.stream)
        nccl.groupEnd()

    return t.gives(t.numbers(previous), pass_round_ring)


def comm_split(t: Trial) -> bool:
    def split(groups: list[list[int]]) -> bool:
        color = next((i for i, group in enumerate(groups) if t.rank in group), NO_COLOR)
        if color == NO_COLOR:
            return t.comm.commSplit(color, 0) is None
        members = groups[color]
        child = t.comm.commSplit(color, members.index(t.rank))
        right = t.gives(
            np.concatenate([t.numbers(rank) for rank in members]),
            lambda sent, out: child.allGather(sent, out, t.count, FLOAT, t.stream),
        )
        place = (child.rank_id(), child.size())
        child.destroy()
        return right and place == (members.index(t.rank), len(members))

    ranks = list(range(t.size))
    # In reverse order, into even and odd, and without rank 0.
    return all([split([ranks[::-1]]), split([ranks[::2], ranks[1::2]]), split([ranks[1:]])])


def main() -> int:
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    faulthandler.dump_traceback_later(SECONDS_PER_CHECK, exit=True)
    cupy.cuda.Device(int(os.environ.get("LOCAL_RANK", "0"))).use()
    star = Star(rank, size)
    identity = star.spread(nccl.get_unique_id() if rank == 0 else bytes(ID_BYTES))
    comm = nccl.NcclCommunicator(size, identity, rank)

    failed = False
    for check in (all_reduce, all_gather, broadcast, send_recv, comm_split):
        name = check.__name__
        faulthandler.dump_traceback_later(SECONDS_PER_CHECK, exit=True)
        wrong = [count for count in COUNTS if not check(Trial(comm, rank, size, count, name))]
        if wrong:
            print(f"FAILED {name} of {wrong} on rank {rank}", file=sys.stderr, flush=True)
        passed = star.everywhere(not wrong)
        failed |= not passed
        if rank == 0:
            print("ok" if passed else "FAILED", name, flush=True)
    comm.destroy()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
