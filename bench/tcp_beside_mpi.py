#!/usr/bin/env python3
"""All-reduce between two CPU ranks over loopback TCP: gangway's net route beside Open MPI's.

The two take turns, and each figure is a median. Exits with 1 if a target is missed.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

from machine import Command, Sharing

CALLS = {8: 3000, 1 << 10: 3000, 16 << 10: 2000, 64 << 10: 1000, 1 << 20: 100, 32 << 20: 6}
# Open MPI's best: without these it returns its scratch memory to the kernel after every call.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "1000000000"}
HERE = Sharing("CPU", "cpu", {"NCCL_SOCKET_IFNAME": "lo"})


def time_gangway(build: Path, size: int) -> float:
    command: Command = [
        *(build / "bin/gangway", "bench", "--ranks", 2, "--device", "cpu", "--route", "net"),
        *("--json", "-b", size, "-e", size, "-n", CALLS[size]),
    ]
    return float(json.loads(HERE.run(command, 60).out)["results"][0]["time_us"])


def time_mpi(build: Path, size: int) -> float:
    command: Command = [
        *("mpirun", "--allow-run-as-root", "--oversubscribe", "-np", 2, "--mca", "pml", "ob1"),
        *("--mca", "btl", "tcp,self", "--mca", "btl_tcp_if_include", "lo"),
        *(build / "bench/mpi_all_reduce", f"{size}:{CALLS[size]}"),
    ]
    return float(HERE.run(command, 60, **KEEP_MEMORY).out.split()[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    missed = False
    print(f"{'bytes':>10}{'gangway, us':>14}{'Open MPI, us':>14}{'ratio':>8}{'target':>8}")
    for size in CALLS:
        runs = [
            (time_gangway(options.build, size), time_mpi(options.build, size))
            for _ in range(options.repeats)
        ]
        ours, theirs = map(statistics.median, zip(*runs, strict=True))
        target = 1 if size >= 64 << 10 else 1.5
        verdict = "" if ours <= target * theirs else "  MISSED"
        missed |= bool(verdict)
        print(f"{size:10}{ours:14.1f}{theirs:14.1f}{ours / theirs:8.2f}{target:8}{verdict}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
