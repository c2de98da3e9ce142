"""The steps of the GPU suite that measure."""

import importlib.util
import json
import re
import statistics
import sys
from typing import Any

from machine import Command, Sharing
from suite import SOURCE, NotRunError, Suite, require

MIB = 1 << 20
RELAY_SLOT_MIB = 112
Times = dict[int, float]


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


def train(suite: Suite, sharing: Sharing, route: str) -> dict[str, Any]:
    """On NCCL itself if the route is `sockets`."""
    isolation = "container" if route == "relay" else "sealed"
    run: Command = [] if route == "sockets" else [suite.gangway, "run", "--"]
    command = suite.isolated(2, isolation, *run, sys.executable, SOURCE / "bench/ddp_step.py")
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


def time_rivals(
    suite: Suite, sharing: Sharing, op: str, rivals: dict[str, Command]
) -> dict[str, Times]:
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
    suite.figures[f"{op} in us, {sharing.name}"] = runs
    times = {
        name: {size: statistics.median(times) for size, times in sizes.items()}
        for name, sizes in runs.items()
    }
    print(f"\n{op} in us, {sharing.name}\n{'bytes':>10}", *(f"{name:>16}" for name in times))
    for size in next(iter(times.values())):
        print(f"{size:10}", *(f"{column[size]:16.1f}" for column in times.values()))
    return times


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
    times = time_rivals(suite, sharing, "all-reduce", rivals)
    ours = times["gangway, direct"]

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


def network(suite: Suite, sharing: Sharing) -> None:
    if suite.nccl is None or sharing.name != "MPS":
        raise NotRunError("give --nccl, and only under MPS")
    sweep: Command = ["-b", 16, "-e", "256M", "-f", 4, "-n", 20, "-w", 2, "--isolate", "sealed"]
    rivals: dict[str, Command] = {
        "gangway, net": [*sweep, "--route", "net"],
        "NCCL, sockets": [*sweep, "--library", suite.nccl],
    }
    ours, theirs = time_rivals(suite, sharing, "all-reduce over TCP", rivals).values()
    ratio, size = min((theirs[size] / ours[size], size) for size in ours)
    evidence = f"at worst {ratio:.2f} times, at {size} B"
    suite.judge(ratio >= 1, "net no slower than NCCL's sockets at any size, MPS", evidence)


def setup(suite: Suite, sharing: Sharing) -> None:
    for ranks in (2, 8):
        cost = json.loads(sharing.run([suite.build / "bench/setup_cost", ranks], 60).out)
        suite.figures[f"set-up, {ranks} ranks, {sharing.name}"] = cost
        suite.judge(
            cost["seconds"] < 0.5 and cost["gpu_mib_per_rank"] <= 128,
            f"set-up in 0.5 s and 128 MiB, {ranks} ranks, {sharing.name}",
            f"{cost['seconds']:.3f} s, {cost['gpu_mib_per_rank']:.0f} MiB per rank",
        )


def exchange(suite: Suite, sharing: Sharing) -> None:
    if suite.nccl is None:
        raise NotRunError("give --nccl")
    sweep: Command = ["sendrecv", "-b", 16, "-e", "256M", "-f", 64, "-n", 20, "-w", 2]
    rivals: dict[str, Command] = {
        f"gangway, {route}": [*sweep, "--isolate", "container", "--route", route]
        for route in ("direct", "relay", "host")
    }
    time_rivals(
        suite, sharing, "sendrecv", rivals | {"NCCL, P2P": [*sweep, "--library", suite.nccl]}
    )


def notice(suite: Suite, sharing: Sharing) -> None:
    if sharing.name == "MPS":
        raise NotRunError("a killed client can take its MPS daemon's other clients with it")
    worst = json.loads(sharing.run([suite.build / "bench/notice_time", 16], 300).out)
    suite.figures["a killed rank"] = worst
    for what, limit in (("notice", 2), ("abort", 1)):
        seconds = worst[f"seconds_to_{what}"]
        suite.judge(seconds <= limit, f"{what} within {limit} s of a kill", f"{seconds} s at worst")
