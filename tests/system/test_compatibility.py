"""All that a release offered is still there, and what it wrote still opens.

tests/data/README.md says how a release is recorded.
"""

import json
import os
import shutil
import socket

import public_interface
import pytest
from harness import GANGWAY, SANITIZED, SOURCE, finish, run, wait_until
from made_up import CARD, GPUS
from simulated import ENDLESS, outcome, withheld

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitized library is not the one that ships")

RECORDS = SOURCE / "tests/data/released"
EACH_RELEASE = pytest.mark.parametrize("release", sorted(RECORDS.glob("*")), ids=lambda p: p.name)
# The words after `gangway topo` that open each kind of stored file.
STORED = {
    "bench": ["bench.json"],
    "report": ["report.json"],
    "doctor": ["doctor.json"],
    "host": ["host.xml"],
    "guest": ["host.xml", "--guest-map", "guest-map.txt"],
}


def printed(*words, **variables):
    result = run(GANGWAY, *words, **variables)
    assert result.stdout, result.stderr
    return result.stdout


@pytest.fixture
def outputs(machine, rank, root, tmp_path):
    """What each command prints for programs to read, by file name."""
    simulated = machine(nvlinks=[[0, 1, 2]])
    simulated.broker()
    report = tmp_path / "report.json"
    files = {"bench.json": json.dumps(simulated.job(GANGWAY_REPORT=report)[0])}
    files["report.json"] = report.read_text()
    options = {"command": "doctor", **simulated.variables}
    ranks = [rank(n, 2, "--root", root.path, **options, **withheld(n)) for n in range(2)]
    files["doctor.json"], _ = (finish(process).stdout for process in ranks)

    simulated.start_job(options=ENDLESS)
    wait_until(lambda: simulated.status()["pairs"])
    files["status.json"] = simulated.ask("status", "--json").stdout
    files["metrics"] = simulated.ask("metrics").stdout

    live = "--root", root.path
    files["host.xml"] = printed("topo", *live, "--format", "nccl-xml", **simulated.variables)
    files["topo.json"] = printed("topo", *live, "--json", **simulated.variables)
    (tmp_path / "doctor.json").write_text(files["doctor.json"])
    files["topo-job.json"] = printed("topo", "--json", tmp_path / "doctor.json")
    root.become_container()
    root.mount_shm(64)
    files["doctor-alone.json"] = printed("doctor", *live, "--json", "--fix", "docker")
    files["explain.json"] = printed(
        "explain", "--json", *sorted(SOURCE.glob("tests/data/cases/c*"))
    )
    for name, program in (
        ("check", GANGWAY.parent.parent / "tests/unit_tests"),
        ("check-note", "true"),
    ):
        files[f"{name}.json"] = printed("run", "--check", "--json", program)
    return files


def interface_of(outputs):
    lines = {
        *public_interface.library(),
        *public_interface.commands(),
        *public_interface.settings(),
        *public_interface.causes(),
        *public_interface.chart_values(),
        *public_interface.metrics(outputs["metrics"]),
    }
    for name, content in outputs.items():
        if name.endswith(".json"):
            command = name.removesuffix(".json").split("-")[0]
            lines.update(public_interface.fields(f"json {command}", json.loads(content)))
    return lines


def opened(release, kind):
    words = [word if word.startswith("-") else release / word for word in STORED[kind]]
    return json.loads(printed("topo", "--json", *words))


def assert_contains(now, then, path="."):
    if isinstance(then, dict):
        for name in then:
            assert name in now, path + name
            assert_contains(now[name], then[name], f"{path}{name}.")
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_contains(*pair, path)
    else:
        assert now == then, path


def record(release, outputs, scratch):
    release.mkdir(parents=True)
    (release / "interface.txt").write_text("\n".join(sorted(interface_of(outputs))) + "\n")
    for name in ("bench.json", "report.json", "doctor.json", "host.xml"):
        neutral = outputs[name].replace(str(scratch), "/job").replace(socket.gethostname(), "node")
        (release / name).write_text(neutral)
    (release / "guest-map.txt").write_text(f"{GPUS[1]} 00:06.0\n{CARD} -> 00:07.0\nnuma 0 1\n")
    (release / "nccl.conf").write_text('# Stored.\nNCCL_P2P_DISABLE=1\n NCCL_SHM_DISABLE = "1"\n')
    meanings = {kind: opened(release, kind) for kind in STORED}
    (release / "opened.json").write_text(json.dumps(meanings) + "\n")


def test_all_that_each_release_offered_is_still_there(outputs, tmp_path):
    if version := os.environ.get("RECORD_RELEASE"):
        record(RECORDS / version, outputs, tmp_path)
    offered = {
        line for file in RECORDS.glob("*/interface.txt") for line in file.read_text().splitlines()
    }
    assert offered
    assert sorted(offered - interface_of(outputs)) == []


@EACH_RELEASE
@pytest.mark.parametrize("kind", STORED)
def test_a_stored_file_opens_whole(release, kind):
    assert_contains(opened(release, kind), json.loads((release / "opened.json").read_text())[kind])


@EACH_RELEASE
def test_a_stored_topology_is_written_again_unchanged(release):
    stored = release / "host.xml"
    assert printed("topo", stored, "--format", "nccl-xml") == stored.read_text()


@EACH_RELEASE
def test_a_stored_configuration_has_the_same_effect(release, machine, tmp_path):
    shutil.copy(release / "nccl.conf", tmp_path / ".nccl.conf")
    report, _ = machine().job(HOME=tmp_path)
    refused = [("direct", "p2p-disabled"), ("relay", "p2p-disabled"), ("host", "shm-disabled")]
    assert outcome(report["links"][0]) == ("net", refused)
