"""How the GPU suite judges what it has measured, which needs no GPU."""

import importlib
import re
from pathlib import Path

import pytest

SAME = [7.0, 3.0, 0.2]


@pytest.mark.parametrize(
    ("losses", "step_ms", "verdicts"),
    [(SAME, 50, ["ok", "ok"]), (SAME, 30, ["ok", "MISSED"]), ([7.0, 7.0, 7.0], 50, ["FAILED"])],
)
def test_training_is_timed_only_beside_the_same_losses(monkeypatch, losses, step_ms, verdicts):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    training = importlib.import_module("training")
    suite = training.Suite(Path(), None, None, None, 1, re.compile(""))
    runs = {
        "direct": [{"losses": SAME, "step_ms": 40}],
        "NCCL P2P": [{"losses": losses, "step_ms": step_ms}],
    }
    training.compare(suite, training.Sharing("MPS", "fused"), "FSDP", runs)
    assert [verdict for verdict, _, _ in suite.verdicts] == verdicts
    assert f"end at 0.2 and {losses[-1]:g}" in suite.verdicts[0][2]
