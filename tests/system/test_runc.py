"""Real containers that share one directory and nothing else."""

import json
import os
import shutil
import uuid

import pytest
from harness import GANGWAY, SANITIZED, checked_report, finish, run

pytestmark = [
    pytest.mark.skipif(shutil.which("runc") is None, reason="runc is not installed"),
    pytest.mark.skipif(os.geteuid() != 0, reason="containers with different uids need root"),
]


def mount(destination, kind, source, *options):
    return {"destination": destination, "type": kind, "source": str(source), "options": options}


def write_bundle(bundle, rank, shared):
    root = bundle / "rootfs"
    root.mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    variables = [
        f"RANK={rank}",
        "WORLD_SIZE=2",
        "NCCL_COMM_ID=127.0.0.1:29500",
        "GANGWAY_SECRET=open sesame",
        "GANGWAY_INIT_TIMEOUT=30",
        "GANGWAY_DEVICE=cpu",
    ]
    if SANITIZED:
        variables.append("ASAN_OPTIONS=detect_leaks=0")  # It needs ptrace, which is not granted.
    config = {
        "ociVersion": "1.0.2",
        "hostname": f"box{rank}",
        "root": {"path": "rootfs", "readonly": True},
        "process": {
            "cwd": "/",
            "user": {"uid": 1000 + rank, "gid": 1000 + rank},
            "noNewPrivileges": True,
            "env": variables,
            "args": ["/gangway", "bench", "-e", "16M", "-f", "8", "-n", "2", "-w", "0", "--json"],
        },
        "mounts": [
            mount("/proc", "proc", "proc"),
            mount("/dev", "tmpfs", "tmpfs", "mode=755"),
            mount("/dev/shm", "tmpfs", "shm", "size=1m", "mode=1777"),
            mount("/usr", "bind", "/usr", "rbind", "ro"),
            mount("/gangway", "bind", GANGWAY, "bind", "ro"),
            mount("/run/gangway", "bind", shared, "bind", "rw"),
        ],
        "linux": {
            "namespaces": [{"type": kind} for kind in ("pid", "ipc", "network", "mount", "uts")]
        },
    }
    (bundle / "config.json").write_text(json.dumps(config))


@pytest.mark.usefixtures("namespaces")
def test_two_users_without_a_network_complete_an_all_reduce(start, tmp_path):
    shared = tmp_path / "shared"
    shared.mkdir()
    shared.chmod(0o1777)
    runc = ["runc", "--root", tmp_path / "state"]
    names = [f"gangway-test-{uuid.uuid4().hex}" for _ in range(2)]
    try:
        containers = []
        for rank, name in enumerate(names):
            write_bundle(tmp_path / name, rank, shared)
            containers.append(start(*runc, "run", "--bundle", tmp_path / name, name))
        first, second = map(finish, containers)
    finally:
        for name in names:
            run(*runc, "delete", "--force", name)

    assert second.returncode == 0, second.stderr
    report = checked_report(first)
    assert [link["route"] for link in report["links"]] == ["host"]
    assert report["results"][-1]["bytes"] == 16 << 20
    assert not list(shared.iterdir())
