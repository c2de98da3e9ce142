"""What `gangway run` does with TensorPipe's cuda_ipc channel, on a mock and simulated GPUs."""

import json
import shutil
import socket
import subprocess

import pytest
from harness import BUILD, GANGWAY, PATIENCE, SANITIZED, clean_environment
from simulated import masked, withheld

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitized library cannot be preloaded")

WORKER = BUILD / "tests/tensorpipe_worker"
RUN = (GANGWAY, "run", "--")
ALL_ARRIVE = ["gangway's channel", *["right"] * 4]
NO_ROUTE = {"NCCL_P2P_DISABLE": 1, "NCCL_SHM_DISABLE": 1}


@pytest.fixture
def gpus(machine):
    return machine(gpus=2)


@pytest.fixture
def pytorch(tmp_path):
    def install(version):
        libraries = tmp_path / version / "torch/lib"
        if not libraries.exists():
            shutil.copytree(BUILD / "tests/mock_tensorpipe", libraries)
            (libraries.parent / "version.py").write_text(f"__version__ = '{version}+cu130'\n")
        return libraries

    return install


@pytest.fixture
def pair(gpus, pytorch):
    """Runs two workers, and returns the lines that each printed, and both logs."""

    def run(sees=withheld, versions=("2.11.0",) * 2, before=(RUN, RUN), last=("", ""), **variables):
        workers = []
        for rank, ends in enumerate(zip(socket.socketpair(), socket.socketpair(), strict=True)):
            path = f"{gpus.variables['LD_LIBRARY_PATH']}:{pytorch(versions[rank])}"
            own = gpus.variables | sees(rank) | variables | {"LD_LIBRARY_PATH": path}
            own["MOCK_TENSORPIPE_SEES"] = rank if sees is withheld else "all"
            numbers = [end.fileno() for end in ends]
            with ends[0], ends[1]:
                worker = subprocess.Popen(
                    list(map(str, [*before[rank], WORKER, rank, *numbers, last[rank]])),
                    env=clean_environment(**own, NCCL_DEBUG="VERSION"),
                    pass_fds=numbers,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
            workers.append(worker)
        try:
            outputs = [worker.communicate(timeout=PATIENCE) for worker in workers]
        finally:
            for worker in workers:
                worker.kill()
        return [out.splitlines() for out, _ in outputs], "".join(log for _, log in outputs)

    return run


@pytest.mark.parametrize(
    ("route", "sees"), [("direct", masked), ("relay", withheld), ("host", withheld)]
)
def test_tensors_take_each_route(gpus, pair, route, sees):
    if route == "relay":
        gpus.broker("--skip-check")
    lines, log = pair(sees)
    assert lines == [ALL_ARRIVE] * 2, log
    assert log.count(f" go by {route} ") == 2
    assert "never called" not in log


def test_without_a_route_they_take_the_connection(pair):
    lines, log = pair(**NO_ROUTE)
    assert lines == [ALL_ARRIVE] * 2, log
    assert log.count("TensorPipe's own connection") == 2


def test_a_required_route_that_is_missing_fails_both_ends(pair):
    lines, log = pair(GANGWAY_REQUIRE="relay")
    assert all(line.startswith("gangway: ") for each in lines for line in each[1:]), log
    assert "broker-absent" in lines[0][1] + lines[1][1]


def test_a_peer_that_closes_fails_every_tensor(pair):
    lines, log = pair(last=("", "close"))
    assert [line.startswith("gangway: ") for line in lines[0][1:]] == [True] * 4, log


def test_the_mock_aborts_like_tensorpipe(pair):
    assert pair(before=((), ()))[1].count("Couldn't find GPU with UUID") == 2


@pytest.mark.parametrize("how", [{"versions": ["2.99.0"] * 2}, {"GANGWAY_MODE": "off"}])
@pytest.mark.parametrize(
    ("sees", "channel"), [(withheld, "no channel"), (masked, "the stock channel")]
)
def test_the_stock_channel_is_kept_only_where_it_works(pair, how, sees, channel):
    lines, log = pair(sees, **how)
    assert lines == [[channel]] * 2, log
    assert log.count("pytorch-release-unknown") == (2 if "versions" in how else 0)


def test_the_stock_channel_is_not_kept_with_a_private_dev_shm(pair):
    mount = 'mount -t tmpfs shm /dev/shm && exec "$@"'
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*private, "true"], check=False).returncode != 0:
        pytest.skip("this user may not make namespaces")
    lines, log = pair(masked, before=(RUN, (*private, *RUN)), GANGWAY_MODE="off")
    assert lines == [["no channel"]] * 2, log


@pytest.mark.parametrize("how", [{"before": (RUN, ())}, {"versions": ["2.11.0", "2.99.0"]}])
def test_unlike_ends_agree_on_no_channel(pair, how):
    lines, log = pair(masked, **how)
    assert lines == [["no channel"]] * 2, log


@pytest.mark.parametrize(
    ("version", "ids"), [("2.11.1", []), ("2.110", ["pytorch-release-unknown"])]
)
def test_the_check_knows_the_release(pytorch, version, ids):
    variables = clean_environment(LD_LIBRARY_PATH=pytorch(version))
    command = [GANGWAY, "run", "--check", "--json", WORKER]
    verdict = json.loads(subprocess.check_output(command, env=variables, timeout=PATIENCE))
    assert [finding["cause"] for finding in verdict["findings"]] == ids
    assert ("has TensorPipe" in json.dumps(verdict["users"])) == (not ids)
