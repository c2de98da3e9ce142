"""The step of the GPU suite that holds `doctor`, `explain` and `topo` against NCCL itself."""

import json
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from machine import Command, RunError, Sharing
from suite import NotRunError, Suite, require

ONE_HOST = {"NCCL_HOSTID": "one"}
ONE_GPU = {"NCCL_MULTI_RANK_GPU_ENABLE": "1"}
SHARE_SHM = 'mount --bind "$GANGWAY_DIR" /dev/shm'


@dataclass(frozen=True)
class SetUp:
    name: str
    isolation: str
    variables: Mapping[str, str]
    prelude: str = "true"
    looks_like: str = ""
    """A fault that gives the very same log."""


SET_UPS = [
    SetUp("one container", "none", {}),
    SetUp("one container, sharing allowed", "none", ONE_GPU),
    SetUp("the same, P2P off", "none", ONE_GPU | {"NCCL_P2P_DISABLE": "1"}),
    SetUp("two containers", "container", {}),
    SetUp(
        "two containers, one host id", "container", ONE_HOST, looks_like="host-identity-collides"
    ),
    SetUp("the same, sharing allowed", "container", ONE_HOST | ONE_GPU),
    SetUp("the same, one /dev/shm", "container", ONE_HOST | ONE_GPU, SHARE_SHM),
    SetUp("two containers, loopback only", "container", {}, "export NCCL_SOCKET_IFNAME=lo"),
]


def whatever_comes(suite: Suite, sharing: Sharing, set_up: SetUp, *words: str | Path) -> str:
    """The output of both ranks, whether they succeed or not."""
    script = f'{set_up.prelude} && timeout 20 "$@"; true'
    rank: Command = ["sh", "-c", script, "sh", suite.gangway, *words]
    return sharing.run(suite.isolated(2, set_up.isolation, *rank), 60, **set_up.variables).out


def compare(suite: Suite, sharing: Sharing, set_up: SetUp, nccl: Path, scratch: Path) -> str:
    (link,) = json.loads(whatever_comes(suite, sharing, set_up, "doctor", "--json"))["links"]
    talkative = SetUp(
        set_up.name, set_up.isolation, {**set_up.variables, "NCCL_DEBUG": "INFO"}, set_up.prelude
    )
    log = whatever_comes(
        suite, sharing, talkative, "bench", "--library", nccl, "-b", "1M", "-e", "1M"
    )
    # Otherwise a library that did not load would confirm every forecast of a failure.
    require("NCCL INFO" in log, f"{nccl} did not run; containers have a /tmp of their own")
    taken = set(re.findall(r" via (P2P|SHM|NET/\w+)", log)) if " 0 OK" in log else {"fails"}
    require(
        taken == {link["nccl"]["transport"]},
        f"forecast {link['nccl']}, and NCCL: {taken}\n{log[-3000:]}",
    )

    (scratch / "nccl.log").write_text(log)
    explain: Command = ["sh", "-c", '"$@"; true', "sh", suite.gangway, "explain", "--json"]
    explained = json.loads(sharing.run([*explain, scratch / "nccl.log"], 20).out)
    found = [finding["cause"] for finding in explained["findings"]]
    # A log alone may leave it undecided, but must not contradict the set-up.
    require(
        explained["verdict"] != "healthy" or taken != {"fails"}, f"called healthy:\n{log[-3000:]}"
    )
    require(
        set(found) <= {link["nccl"]["cause"], set_up.looks_like},
        f"explain found {found}\n{log[-3000:]}",
    )
    return (
        f"NCCL {link['nccl']['transport']} [{link['nccl']['cause']}], "
        f"explain {found or explained['verdict']}; "
        f"gangway {link['route']}, {link['busbw']:.0f} of {link['expected_busbw']:.0f} GB/s"
    )


def diagnosis(suite: Suite, sharing: Sharing) -> None:
    if suite.nccl is None:
        raise NotRunError("it needs --nccl")
    if sharing.name != "MPS":
        raise NotRunError("NCCL's kernels take too long when they take turns")
    with tempfile.TemporaryDirectory() as directory:
        topology = Path(directory) / "topology.xml"
        topology.write_text(sharing.run([suite.gangway, "topo", "--format", "nccl-xml"], 30).out)
        own_file = SetUp("our topology file", "none", ONE_GPU | {"NCCL_TOPO_FILE": str(topology)})
        for set_up in [*SET_UPS, own_file]:
            if not suite.jobs.search(set_up.name):
                continue
            claim = f"forecast for {set_up.name}"
            try:
                suite.note(
                    "ok", claim, compare(suite, sharing, set_up, suite.nccl, Path(directory))
                )
            except (RunError, ValueError) as failure:
                suite.note("FAILED", claim, str(failure))
