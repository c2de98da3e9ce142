#!/usr/bin/env python3
"""Everything that needs a GPU: conformance, unmodified programs, and speed beside NCCL.

Needs one idle GPU, nvidia-cuda-mps-control, the right to make namespaces, and a build with tests.
Exits with 1 if a check fails or a target is missed. A step that lacks its peer is shown as not run.
"""

import argparse
import importlib.util
import json
import os
import re
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from machine import Command, RunError, Sharing, time_sliced, under_mps

MIB = 1 << 20
RELAY_SLOT_MIB = 96
Times = dict[int, float]


class NotRunError(Exception):
    """Something that the step needs is absent."""


def require(holds: bool, complaint: str) -> None:
    if not holds:
        raise RunError(complaint)


@dataclass
class Suite:
    build: Path
    nccl: Path | None
    nccl_tests: Path | None
    repeats: int
    verdicts: list[tuple[str, str, str]] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)

    @property
    def gangway(self) -> Path:
        return self.build / "bin/gangway"

    def on_relay(self, command: Command) -> Command:
        broker: Command = [self.gangway, "broker", "--skip-check", "--"]
        return [*broker, "env", "GANGWAY_REQUIRE=relay", *command]

    def note(self, verdict: str, claim: str, evidence: str) -> None:
        self.verdicts.append((verdict, claim, evidence))
        print(f"{verdict:8}{claim}: {evidence}", flush=True)

    def judge(self, holds: bool, claim: str, evidence: str) -> None:
        self.note("ok" if holds else "MISSED", claim, evidence)


def conformance(suite: Suite, sharing: Sharing) -> None:
    chosen = [f"{name}.*" for name in ("DriverContract", "Broker", "OnGpu", "Rings", "Lifetime")]
    chosen += [f"Routes/*_{ranks}" for ranks in (1, 2, 3, 4, 8, 10)]
    tests = [suite.build / "tests/conformance_tests"]
    output = sharing.run(
        [*tests, f"--gtest_filter={':'.join(chosen)}-*OnTheCpu*:*AThousand*"],
        600,
        GANGWAY_TEST_EXECUTOR=sharing.executor,
    )
    require("SKIPPED" not in output.out, output.out)
    suite.note("ok", f"conformance, {sharing.name}", f"{output.out.count('[       OK ]')} tests")


def broker(suite: Suite, sharing: Sharing) -> None:
    command: Command = [suite.gangway, "broker", "--", suite.gangway, "broker", "status", "--json"]
    status = json.loads(sharing.run(command, 60).out)
    failures = [check["failure"] for check in status["checks"]]
    require(bool(failures) and not any(failures) and not status["not_checked"], str(status))
    suite.note("ok", f"the broker's check at start, {sharing.name}", f"{len(failures)} copies")

    cost = json.loads(sharing.run(suite.on_relay([suite.build / "bench/setup_cost", 2]), 60).out)
    suite.figures[f"set-up on relay, {sharing.name}"] = cost
    beyond_slots = 2 * (cost["gpu_mib_per_rank"] - RELAY_SLOT_MIB)
    evidence = f"{cost['seconds']:.3f} s, {beyond_slots:.0f} MiB beyond the ranks' slots"
    suite.note("figure", f"set-up on relay with the broker's context, {sharing.name}", evidence)


def nccl_tests(suite: Suite, sharing: Sharing) -> None:
    if suite.nccl_tests is None:
        raise NotRunError("give --nccl-tests")
    programs = ["all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce"]
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np"]
    for name, ranks in [("all_reduce", 2), *((name, 3) for name in programs)]:
        program = suite.nccl_tests / f"{name}_perf"
        rows = 0
        # Its `-o all` includes pre-multiplied sums, which gangway does not provide.
        for op in ["sum", "prod", "max", "min", "avg"] if name == "all_reduce" else ["sum"]:
            options: Command = ["-b", 16, "-e", "16M", "-f", 32, "-n", 1, "-w", 0, "-d", "all"]
            output = sharing.run(
                [*mpirun, ranks, suite.gangway, "run", "--", program, *options, "-o", op],
                60,
                NCCL_TESTS_DEVICE="0",
                NCCL_DEBUG="INFO",
            )
            require(f"on the {sharing.executor} executor" in output.err, "gangway was not used")
            require("Out of bounds values : 0 OK" in output.out, output.out)
            rows += len(re.findall(r"^ +\d+ +\d+ ", output.out, re.MULTILINE))
        suite.note("ok", f"{program.name}, {ranks} ranks, {sharing.name}", f"{rows} rows, 0 wrong")


def train(suite: Suite, sharing: Sharing, route: str) -> dict[str, Any]:
    """On NCCL itself if the route is `sockets`."""
    isolation = "container" if route == "relay" else "sealed"
    command: Command = [
        *(suite.build / "bench/isolated_ranks", "2", isolation),
        *(() if route == "sockets" else (suite.gangway, "run", "--")),
        *(sys.executable, Path(__file__).resolve().with_name("ddp_step.py")),
    ]
    output = sharing.run(
        suite.on_relay(command) if route == "relay" else command, 180, NCCL_DEBUG="INFO"
    )
    evidence = "via NET/Socket" if route == "sockets" else f"use the {route} route"
    require(evidence in output.out + output.err, f"no '{evidence}' in the log")
    report: dict[str, Any] = json.loads(re.findall(r'^\{"losses.*', output.out, re.MULTILINE)[0])
    require(report["weights_agree"], "the ranks ended with different weights")
    suite.figures[f"ddp, {route}, {sharing.name}"] = report
    return report


def ddp(suite: Suite, sharing: Sharing) -> None:
    if importlib.util.find_spec("torchvision") is None:
        raise NotRunError("torchvision is not installed")
    theirs = train(suite, sharing, "sockets")
    for route in ("direct", "relay"):
        ours = train(suite, sharing, route)
        setting = f"{route}, {sharing.name}"
        drift = max(abs(a / b - 1) for a, b in zip(ours["losses"], theirs["losses"], strict=True))
        # The losses are sums of bfloat16 values, whose spacing is 2 ** -7 at most.
        suite.judge(drift < 2**-7, f"DDP losses as on NCCL, {setting}", f"differ by {drift:.1e}")
        ratio = theirs["step_ms"] / ours["step_ms"]
        evidence = f"{ours['step_ms']:.1f} ms against {theirs['step_ms']:.1f}, {ratio:.2f} times"
        if setting == "direct, MPS":
            suite.judge(ratio >= 2.5, "DDP step 2.5 times faster than on sockets, MPS", evidence)
        else:
            suite.note("figure", f"DDP step beside sockets, {setting}", evidence)


def time_all_reduce(suite: Suite, sharing: Sharing, rivals: dict[str, Command]) -> dict[str, Times]:
    """Medians of runs in which the rivals take turns."""
    runs: dict[str, dict[int, list[float]]] = {name: {} for name in rivals}
    for _ in range(suite.repeats):
        for name, options in rivals.items():
            output = sharing.run(
                [suite.gangway, "bench", "--ranks", 2, "--device", "cuda", "--json", *options],
                120,
                NCCL_MULTI_RANK_GPU_ENABLE="1",
                NCCL_DEBUG="INFO",
                NCCL_DEBUG_FILE="/dev/stderr",
            )
            path = {"NCCL, P2P": "via P2P", "NCCL, sockets": "via NET/Socket"}.get(name, " route")
            require(path in output.err, f"{name}: no '{path}' in the log")
            for row in json.loads(output.out[output.out.index("{") :])["results"]:
                runs[name].setdefault(row["bytes"], []).append(row["time_us"])
    suite.figures[f"all-reduce in us, {sharing.name}"] = runs
    return {
        name: {size: statistics.median(times) for size, times in sizes.items()}
        for name, sizes in runs.items()
    }


def speed(suite: Suite, sharing: Sharing) -> None:
    if suite.nccl is None:
        raise NotRunError("give --nccl")
    mps = sharing.name == "MPS"
    sweep: Command = ["-b", 16, "-e", "256M", "-n", 100 if mps else 20]
    rivals: dict[str, Command] = {
        "gangway, direct": [*sweep, "--isolate", "sealed", "--route", "direct"],
        "gangway, relay": [*sweep, "--isolate", "container", "--route", "relay"],
        "gangway, host": [*sweep, "--isolate", "container", "--route", "host"],
        "NCCL, P2P": [*sweep, "--library", suite.nccl],
    }
    if mps:
        briefly: Command = ["-b", 16, "-e", "256M", "-n", 5, "-w", 2]
        rivals["NCCL, sockets"] = [*briefly, "--isolate", "sealed", "--library", suite.nccl]
    times = time_all_reduce(suite, sharing, rivals)
    ours = times["gangway, direct"]
    print(f"\nall-reduce in us, {sharing.name}\n{'bytes':>10}", *(f"{n:>16}" for n in times))
    for size in ours:
        print(f"{size:10}", *(f"{column[size]:16.1f}" for column in times.values()))

    def target(rival: str, factor: int, smallest: int, largest: int) -> None:
        sizes = [size for size in ours if smallest <= size <= largest]
        ratio, size = min((times[rival][size] / ours[size], size) for size in sizes)
        claim = f"at least {factor} x {rival} from {smallest} to {largest} B, {sharing.name}"
        suite.judge(ratio >= factor, claim, f"at worst {ratio:.2f} times, at {size} B")

    if mps:
        target("NCCL, sockets", 100, 32 * MIB, 256 * MIB)
        target("NCCL, P2P", 1, 16, 256 * MIB)
        relay = times["gangway, relay"]
        bandwidth = 256 * MIB / relay[256 * MIB] / 1000
        suite.judge(bandwidth >= 250, "relay at 250 GB/s at 256 MiB, MPS", f"{bandwidth:.0f} GB/s")
        suite.judge(relay[16] <= 15, "relay within 15 us at 16 B, MPS", f"{relay[16]:.1f} us")
    else:
        target("NCCL, P2P", 10, 16, 4 * MIB)
        target("NCCL, P2P", 1, 256 * MIB, 256 * MIB)


def setup(suite: Suite, sharing: Sharing) -> None:
    for ranks in (2, 8):
        cost = json.loads(sharing.run([suite.build / "bench/setup_cost", ranks], 60).out)
        suite.figures[f"set-up, {ranks} ranks, {sharing.name}"] = cost
        suite.judge(
            cost["seconds"] < 0.5 and cost["gpu_mib_per_rank"] <= 128,
            f"set-up in 0.5 s and 128 MiB, {ranks} ranks, {sharing.name}",
            f"{cost['seconds']:.3f} s, {cost['gpu_mib_per_rank']:.0f} MiB per rank",
        )


STEPS: dict[str, Callable[[Suite, Sharing], None]] = {
    step.__name__: step for step in (conformance, broker, nccl_tests, ddp, speed, setup)
}


def existing(path: str) -> Path:
    if not Path(path).exists():
        raise argparse.ArgumentTypeError(f"{path} does not exist")
    return Path(path).resolve()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=existing, default="build")
    parser.add_argument("--nccl", type=existing, help="a libnccl.so.2 of NCCL 2.30 or later")
    parser.add_argument("--nccl-tests", type=existing, help="its programs, built with MPI")
    parser.add_argument("--repeats", type=int, choices=range(1, 10), default=3)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--json", type=Path, help="where to write every figure")
    options = parser.parse_args()
    os.environ["GANGWAY_DEVICE"] = "cuda"

    suite = Suite(options.build, options.nccl, options.nccl_tests, options.repeats)
    for name in options.steps:
        # A daemon for each step: a client that is killed can break those after it.
        for share in (time_sliced, under_mps):
            try:
                with share() as sharing:
                    STEPS[name](suite, sharing)
            except NotRunError as reason:
                suite.note("not run", f"{name}, {share.__name__}", str(reason))
            except (RunError, OSError) as failure:
                suite.note("FAILED", f"{name}, {share.__name__}", str(failure))
            if options.json:
                report = {"verdicts": suite.verdicts, "figures": suite.figures}
                options.json.write_text(json.dumps(report, indent=1))
    return int(any(verdict in ("FAILED", "MISSED") for verdict, _, _ in suite.verdicts))


if __name__ == "__main__":
    sys.exit(main())
