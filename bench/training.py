"""A training step of unmodified PyTorch, on gangway and on NCCL."""

import itertools
import json
import re
import statistics
import sys
from typing import Any

from checks import require_modules
from machine import Command, Sharing
from suite import SOURCE, NotRunError, Suite, require

# How the ranks are isolated, and what shows the path that they took.
CONTENDERS = {
    "direct": ("sealed", "use the direct route"),
    "NCCL P2P": ("none", "via P2P"),
    "relay": ("container", "use the relay route"),
    "NCCL sockets": ("sealed", "via NET/Socket"),
}
STYLES = ("DDP", "FSDP")
TARGETS = {"NCCL P2P": 1, "NCCL sockets": 2.5}


def train(suite: Suite, sharing: Sharing, contender: str) -> list[dict[str, Any]]:
    isolation, logged = CONTENDERS[contender]
    stock: Command = ["env", f"LD_PRELOAD={suite.nccl}", "NCCL_MULTI_RANK_GPU_ENABLE=1"]
    run: Command = stock if contender in TARGETS else [suite.gangway, "run", "--"]
    program: Command = [sys.executable, SOURCE / "bench/training_step.py"]
    command = suite.isolated(2, isolation, *run, *program)
    output = sharing.run(
        suite.on_relay(command) if contender == "relay" else command,
        120,
        NCCL_DEBUG="INFO",
        NCCL_MAX_CTAS="32",
    )
    require(logged in output.out + output.err, f"{contender}: no '{logged}' in the log")
    reports = [json.loads(line) for line in re.findall(r'\{"losses.*', output.out)]
    require(all(report["weights_agree"] for report in reports), "the ranks' weights differ")
    steps = " and ".join(f"{report['step_ms']:.1f}" for report in reports)
    suite.note("figure", f"{' and '.join(STYLES)} on {contender}, {sharing.name}", f"{steps} ms")
    return reports


def compare(
    suite: Suite, sharing: Sharing, style: str, runs: dict[str, list[dict[str, Any]]]
) -> None:
    suite.figures[f"{style}, {sharing.name}"] = runs
    steps = {name: statistics.median(run["step_ms"] for run in runs[name]) for name in runs}
    for ours, theirs in itertools.product(runs, runs):
        if ours in TARGETS or theirs not in TARGETS:
            continue
        setting = f"{style} on {ours} beside {theirs}, {sharing.name}"
        own, other = runs[ours][0]["losses"], runs[theirs][0]["losses"]
        drift = max(abs(a / b - 1) for a, b in zip(own, other, strict=True))
        # The losses are sums of bfloat16 values, whose spacing is 2 ** -7 at most.
        agree = drift < 2**-7
        evidence = f"differ by {drift:.1e}, and end at {own[-1]:.4g} and {other[-1]:.4g}"
        suite.note("ok" if agree else "FAILED", f"the same losses, {setting}", evidence)
        # Times say nothing unless both did the same work.
        if agree and ours == "direct" and sharing.at_once:
            ratio = steps[theirs] / steps[ours]
            claim = f"{TARGETS[theirs]} times as fast, {setting}"
            suite.judge(ratio >= TARGETS[theirs], claim, f"{ratio:.2f} times")


def training(suite: Suite, sharing: Sharing) -> None:
    require_modules("torch", "torchvision")
    if suite.nccl is None:
        raise NotRunError("give --nccl")
    chosen = [name for name in CONTENDERS if suite.jobs.search(name)]
    turns = [{name: train(suite, sharing, name) for name in chosen} for _ in range(suite.repeats)]
    for index, style in enumerate(STYLES):
        compare(
            suite, sharing, style, {name: [turn[name][index] for turn in turns] for name in chosen}
        )
