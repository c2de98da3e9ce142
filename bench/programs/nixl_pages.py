"""Two ranks of a plain NIXL program, which moves pages as a key-value cache is moved.

Rank 1 reads and writes pages at random places of rank 0's tensor. Both can make both tensors from
a seed, and check all of their own after each kind of transfer. Rank 1 prints `ok NAME` for each,
and then `figures` with medians in microseconds.
"""

import argparse
import json
import os
import statistics
import threading
import time
from collections.abc import Callable
from datetime import timedelta

import numpy as np
import torch
import torch.distributed as dist
from nixl import nixl_agent, nixl_agent_config

BYTES = 1 << 30
CASES = ((1, 32 << 10), (8192, 32 << 10), (128, 2 << 20))
SECONDS_PER_CASE = 0.5
RANK = int(os.environ["RANK"])


def contents(seed: int) -> torch.Tensor:
    generator = torch.Generator("cuda").manual_seed(seed)
    return torch.randint(1, 256, (BYTES,), generator=generator, dtype=torch.uint8, device="cuda")


class Pair:
    """What the two ranks tell each other beside NIXL."""

    def __init__(self) -> None:
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        self.store = dist.TCPStore(*address, 2, RANK == 0, timedelta(seconds=120))
        self.turn = 0

    def swap(self, own: bytes = b"-") -> bytes:
        self.turn += 1
        self.store.set(f"{self.turn} {RANK}", own)
        return bytes(self.store.get(f"{self.turn} {1 - RANK}"))


def start_computing(pair: Pair) -> Callable[[], None]:
    """Matrix products and an all-reduce, until both ranks have called what this returns."""
    dist.init_process_group("nccl", store=pair.store.clone(), rank=RANK, world_size=2)
    stop = threading.Event()
    sums: list[float] = []

    def compute() -> None:
        with torch.cuda.device(device), torch.cuda.stream(torch.cuda.Stream()):
            matrix = torch.ones(4096, 4096, device="cuda")
            while not sums or sums[-1] != 4096 * 2 + 2:
                product = matrix @ matrix + int(stop.is_set())
                dist.all_reduce(product)
                sums.append(float(product.min()) if product.min() == product.max() else 0)

    def finish() -> None:
        stop.set()
        thread.join()
        assert len(sums) > 1, sums
        assert set(sums) <= {8192, 8193, 8194}, sums
        dist.destroy_process_group()

    device = torch.cuda.current_device()
    thread = threading.Thread(target=compute, daemon=True)
    thread.start()
    return finish


def median_time(agent: nixl_agent, handle: object) -> float:
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < SECONDS_PER_CASE:
        start = time.perf_counter()
        state = agent.transfer(handle)
        while state == "PROC":
            state = agent.check_xfer_state(handle)
        times.append(time.perf_counter() - start)
        assert state == "DONE", state
    return statistics.median(times[1:]) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--no-progress-thread", action="store_true")
    parser.add_argument("--busy", action="store_true")
    options = parser.parse_args()
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    pair = Pair()
    has_thread = RANK == 0 or not options.no_progress_thread
    config = nixl_agent_config(enable_prog_thread=has_thread, num_threads=options.threads)
    agent = nixl_agent(f"rank {RANK}", config)
    memory = contents(RANK)
    device = torch.cuda.current_device()
    agent.register_memory([(memory.data_ptr(), BYTES, device, "")], "VRAM")
    torch.cuda.synchronize()
    remote, remote_device = json.loads(pair.swap(json.dumps([memory.data_ptr(), device]).encode()))
    metadata = pair.swap(agent.get_agent_metadata())
    # The first connection also pays for what later ones share, such as the broker's context.
    for initiator in (0, 1):
        free = torch.cuda.mem_get_info()[0]
        if initiator == RANK:
            peer = agent.add_remote_agent(metadata)
        pair.swap()
    figures = {"GPU MiB": (free - torch.cuda.mem_get_info()[0]) / 2**20}
    pair.swap()
    finish_computing = start_computing(pair) if options.busy else None

    for turn, (operation, (pages, size)) in enumerate(
        (operation, case) for operation in ("READ", "WRITE") for case in CASES
    ):
        name = f"{operation} {pages} x {size >> 10} KiB"
        seeds = [2 * turn + 2, 2 * turn + 3]
        places = [np.random.default_rng(seed).permutation(BYTES // size)[:pages] for seed in seeds]
        memory.copy_(contents(seeds[RANK]))
        torch.cuda.current_stream().synchronize()
        pair.swap()
        if RANK == 1:
            sides = ((memory.data_ptr(), device, places[1]), (remote, remote_device, places[0]))
            lists = [
                agent.get_xfer_descs([(start + int(n) * size, size, gpu) for n in at], "VRAM")
                for start, gpu, at in sides
            ]
            handle = agent.initialize_xfer(operation, *lists, peer)
            figures[name] = median_time(agent, handle)
            handle.release()
        pair.swap()
        expected = contents(seeds[RANK]).view(-1, size)
        if (operation == "READ") == (RANK == 1):
            expected[places[RANK]] = contents(seeds[1 - RANK]).view(-1, size)[places[1 - RANK]]
        is_right = torch.equal(memory, expected.view(-1))
        assert pair.swap(bytes([is_right])) == b"\1", name
        assert is_right, name
        if RANK == 1:
            print(f"ok {name}", flush=True)

    if finish_computing:
        finish_computing()
    before = time.process_time()
    time.sleep(1)
    idle = time.process_time() - before
    figures["idle cores"] = max(idle, float(pair.swap(str(idle).encode())))
    if RANK == 1:
        print("figures", json.dumps(figures), flush=True)
        agent.remove_remote_agent(peer)
        pair.store.set("done", "")
    else:
        pair.store.get("done")


if __name__ == "__main__":
    main()
