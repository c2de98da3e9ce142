#!/usr/bin/env python3
"""All-reduce between two CPU ranks beside Open MPI, over shared memory or loopback TCP.

The two take turns, and each figure is a median. Exits with 1 if a target is missed.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

from machine import Command, Sharing, end_programs_on_signals

CALLS = {8: 20000, 1 << 10: 20000, 16 << 10: 5000, 64 << 10: 1000, 1 << 20: 100, 32 << 20: 6}
# Open MPI's best: without these it returns its scratch memory to the kernel after every call.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "1000000000"}
HERE = Sharing("CPU", "cpu", {"NCCL_SOCKET_IFNAME": "lo"})
# It starts both libraries' ranks, so that both are bound to cores alike.
MPIRUN: Command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", 2]
OPEN_MPI = {
    # The faster of the two ways that it has of copying counts.
    "host": [
        ["btl", "vader,self", "--mca", "btl_vader_single_copy_mechanism", copies]
        for copies in ("cma", "none")
    ],
    "net": [["btl", "tcp,self", "--mca", "btl_tcp_if_include", "lo"]],
}


def least_gain(route: str, size: int) -> float:
    if route == "net":
        return 1 if size >= 64 << 10 else 1 / 1.5
    return 1.5 if size >= 1 << 20 else 1 if size >= 1 << 10 else 0


def time_gangway(build: Path, route: str, size: int) -> float:
    command: Command = [
        *(*MPIRUN, build / "bin/gangway", "bench", "--device", "cpu", "--route", route),
        *("--json", "-b", size, "-e", size, "-n", CALLS[size]),
    ]
    return float(json.loads(HERE.run(command, 60).out)["results"][0]["time_us"])


def time_mpi(build: Path, transport: Command, size: int) -> float:
    command: Command = [
        *(*MPIRUN, "--mca", "pml", "ob1"),
        *("--mca", *transport, build / "bench/mpi_all_reduce", f"{size}:{CALLS[size]}"),
    ]
    return float(HERE.run(command, 60, **KEEP_MEMORY).out.split()[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("route", choices=OPEN_MPI)
    parser.add_argument("--build", type=Path, default="build")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    end_programs_on_signals()
    missed = False
    print(f"{'bytes':>10}{'gangway, us':>14}{'Open MPI, us':>14}{'gain':>8}{'target':>8}")
    for size in CALLS:
        runs = [
            (
                time_gangway(options.build, options.route, size),
                *(time_mpi(options.build, way, size) for way in OPEN_MPI[options.route]),
            )
            for _ in range(options.repeats)
        ]
        ours, *ways = map(statistics.median, zip(*runs, strict=True))
        theirs, target = min(ways), least_gain(options.route, size)
        verdict = "" if theirs >= target * ours else "  MISSED"
        missed |= bool(verdict)
        print(f"{size:10}{ours:14.2f}{theirs:14.2f}{theirs / ours:8.2f}{target:8.2f}{verdict}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
