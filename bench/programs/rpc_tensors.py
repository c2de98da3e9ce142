"""Two workers of a plain torch.distributed.rpc job, which sends GPU tensors through device_maps.

Rank 0 prints `ok NAME` for each check, and then `figures` with medians in microseconds.
"""

import json
import os
import statistics
import time

import torch
from torch.distributed import rpc

RANK = int(os.environ["RANK"])
PEER = f"worker{1 - RANK}"


def contents(seed: int, size: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(1, 255, (size,), generator=generator, dtype=torch.uint8)


def answer(seed: int, *tensors: torch.Tensor) -> list[torch.Tensor]:
    for number, tensor in enumerate(tensors):
        assert tensor.is_cuda
        assert torch.equal(tensor.cpu(), contents(seed + number, len(tensor)))
    return [tensor + 1 for tensor in tensors]


def ignore(_tensor: torch.Tensor) -> None:
    torch.cuda.current_stream().synchronize()


def check(name: str, sizes: list[int], calls: int = 1, *, late: bool = False) -> None:
    pending = []
    for seed in range(0, 100 * calls, 100):
        tensors = [contents(seed + number, size).cuda() for number, size in enumerate(sizes)]
        if late:  # The tensors get their values only after the call has been made.
            sources, tensors = tensors, [torch.zeros_like(tensor) for tensor in tensors]
            torch.cuda._sleep(200_000_000)
            for tensor, source in zip(tensors, sources, strict=True):
                tensor.copy_(source)
        pending.append((seed, rpc.rpc_async(PEER, answer, (seed, *tensors))))
    for seed, future in pending:
        for number, (size, tensor) in enumerate(zip(sizes, future.wait(), strict=True)):
            assert tensor.is_cuda
            assert torch.equal(tensor.cpu(), contents(seed + number, size) + 1), name
    print(f"ok {name}", flush=True)


def median_time(size: int) -> float:
    tensor, times = contents(1, size).cuda(), []
    for _ in range(21):
        start = time.perf_counter()
        rpc.rpc_sync(PEER, ignore, (tensor,))
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) * 1e6


def main() -> None:
    gpus = [rank % torch.cuda.device_count() for rank in (RANK, 1 - RANK)]
    torch.cuda.set_device(gpus[0])
    options = rpc.TensorPipeRpcBackendOptions(device_maps={PEER: {gpus[0]: gpus[1]}})
    rpc.init_rpc(f"worker{RANK}", rank=RANK, world_size=2, rpc_backend_options=options)
    if RANK == 0:
        check("one byte", [1])
        check("several tensors", [1009, 5 << 20, 3])
        check("many calls at once", [70_001, 1 << 20], calls=32)
        check("behind work on the stream", [1 << 20], late=True)
        check("256 MiB", [256 << 20])
        figures = {"32 KiB": median_time(32 << 10), "256 MiB": median_time(256 << 20)}
        print("figures", json.dumps(figures), flush=True)
    rpc.shutdown()


if __name__ == "__main__":
    main()
