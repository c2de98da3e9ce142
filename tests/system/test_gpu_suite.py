"""How the GPU suite judges what it has measured and how it ends, which need no GPU."""

import importlib
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import SOURCE, finish, wait_until

SAME = [7.0, 3.0, 0.2]


@pytest.mark.parametrize(
    ("losses", "step_ms", "verdicts"),
    [(SAME, 50, ["ok", "ok"]), (SAME, 30, ["ok", "MISSED"]), ([7.0, 7.0, 7.0], 50, ["FAILED"])],
)
def test_training_is_timed_only_beside_the_same_losses(monkeypatch, losses, step_ms, verdicts):
    monkeypatch.syspath_prepend(SOURCE / "bench")
    training = importlib.import_module("training")
    suite = training.Suite(Path(), *[None] * 5, 1, re.compile(""))
    runs = {
        "direct": [{"losses": SAME, "step_ms": 40}],
        "NCCL P2P": [{"losses": losses, "step_ms": step_ms}],
    }
    training.compare(suite, training.Sharing("MPS", "fused"), "FSDP", runs)
    assert [verdict for verdict, _, _ in suite.verdicts] == verdicts
    assert f"end at 0.2 and {losses[-1]:g}" in suite.verdicts[0][2]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_running_job_and_starts_no_other(start, tmp_path, number):
    pids = tmp_path / "pids"
    job = tmp_path / "tests/conformance_tests"
    job.parent.mkdir()
    job.write_text('#!/bin/sh\necho $$ >> "$PIDS"\nexec sleep 90\n')
    job.chmod(0o755)
    # Whoever runs the tests in the background may be ignoring some of these signals.
    heeding = ["env", "--default-signal", sys.executable, "-B", SOURCE / "bench/gpu_suite.py"]
    options = ["--build", tmp_path, "--steps", "conformance", "--sharing", "time_sliced"]
    suite = start(*heeding, *options, CUDA_VISIBLE_DEVICES=0, PIDS=pids)
    first = wait_until(lambda: pids.exists() and pids.read_text())
    suite.send_signal(number)
    assert finish(suite).returncode != 0
    assert pids.read_text() == first
    with pytest.raises(ProcessLookupError):
        os.kill(int(first), 0)
