"""The variables of NCCL's that gangway follows."""

import socket

import pytest
from harness import BUILD, GANGWAY, checked_report, finish, run

BENCH = [GANGWAY, "bench", "--ranks", 2, "-e", 8, "--json"]


def test_each_process_gets_its_own_debug_file(rank, tmp_path):
    pattern = tmp_path / "100%%-%h-%p-%x.log%"
    processes = [rank(n, 2, NCCL_DEBUG="info", NCCL_DEBUG_FILE=pattern) for n in range(2)]
    for number, process in enumerate(processes):
        assert finish(process).stderr == ""
        log = tmp_path / f"100%-{socket.gethostname()}-{process.pid}-%x.log%"
        assert f"rank {number} of 2 is ready" in log.read_text()


def test_ranks_may_share_a_debug_file_and_warnings_stay_in_sight(rank, tmp_path):
    log = tmp_path / "all.log"
    log.write_text("earlier\n")
    variables = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_FILE": log, "GANGWAY_SECRET": ""}
    first, _ = map(finish, [rank(n, 2, **variables) for n in range(2)])
    assert log.read_text().startswith("earlier\n")
    assert log.read_text().count(" is ready") == 2
    assert ["GANGWAY_SECRET is not set" in text for text in (first.stderr, log.read_text())] == [
        True
    ] * 2
    assert "INFO" not in first.stderr


@pytest.mark.parametrize(
    ("name", "stream"),
    [
        ("/dev/stdout", "stdout"),
        ("/dev/stderr", "stderr"),
        ("/dev/full", "stderr"),
        ("/no/where", "stderr"),
    ],
)
def test_no_line_is_lost_or_doubled(name, stream):
    result = run(*BENCH, NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=name)
    assert getattr(result, stream).count(" is ready") == 2
    assert (result.stdout + result.stderr).count(" is ready") == 2


def test_without_nccl_debug_no_file_is_made(tmp_path):
    checked_report(run(*BENCH, NCCL_DEBUG_FILE=tmp_path / "log", NCCL_SOCKET_IFNAME="none"))
    assert not (tmp_path / "log").exists()


def test_ignored_variables_are_named_and_their_values_are_not():
    result = run(*BENCH, NCCL_DEBUG="INFO", NCCL_ALGO="Ring", GANGWAY_SECRT="hush", NCCLX=1)
    assert "have no effect: GANGWAY_SECRT, NCCL_ALGO\n" in result.stderr
    assert "hush" not in result.stderr


@pytest.mark.usefixtures("namespaces")
@pytest.mark.parametrize(
    ("choice", "cause"),
    [("^lo", "no-shared-socket"), ("=lo", "peer-unreachable"), ("ib", "peer-unreachable")],
)
def test_sealed_ranks_call_each_other_only_on_a_chosen_interface(choice, cause):
    # On the CPU they have no route, which they find out only if a call gets through.
    sealed = [BUILD / "bench/isolated_ranks", 2, "sealed"]
    result = run(*sealed, GANGWAY, "bench", NCCL_SOCKET_IFNAME=choice)
    assert f"[{cause}]" in result.stderr
    assert ("matches no interface" in result.stderr) == (choice == "ib")


@pytest.mark.usefixtures("namespaces")
def test_bench_does_not_hold_its_isolated_ranks_to_the_machines_interfaces():
    result = run(*BENCH, "--isolate", "container", NCCL_SOCKET_IFNAME="ib")
    checked_report(result)
    assert result.stderr == ""
