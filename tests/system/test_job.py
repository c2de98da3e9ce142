"""Ranks that somebody else started, and whoever else finds their port."""

import contextlib
import os
import random
import shutil
import socket
import struct

import pytest
from harness import GANGWAY, PATIENCE, checked_report, finish, run, version_in, wait_until

MAGIC = b"gangway\0"
HELLO_BYTES = 44
VERSION = version_in("socket/protocol.h")


def hello(version=VERSION):
    return MAGIC + struct.pack("<I", version) + bytes(32)


def connect(port):
    def attempt():
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)

    return wait_until(attempt)


def read_to_end(connection):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while block := connection.recv(4096):
            received += block
    return received


def expect_success(processes):
    results = [finish(process) for process in processes]
    assert [result.returncode for result in results] == [0] * len(results), results
    assert checked_report(results[0])["ranks"] == len(results)
    return results


def expect_failure(processes, *phrases):
    for result in map(finish, processes):
        assert result.returncode == 1, result.stderr
        for phrase in phrases:
            assert phrase in result.stderr


def test_ranks_meet_in_any_order_and_leave_nothing_behind(rank, tmp_path):
    others = [rank(2, 3), rank(1, 3)]
    assert "rank 1 of 3 is joining" in others[1].stderr.readline()
    results = expect_success([rank(0, 3), *others])
    assert results[1].stdout == ""
    assert not list(tmp_path.iterdir())


def test_ranks_may_spell_the_address_differently(rank, port):
    expect_success([rank(0, 2), rank(1, 2, MASTER_ADDR="", NCCL_COMM_ID=f"localhost:{port}")])


def test_a_job_without_a_secret_says_so_and_a_secret_is_never_logged(rank):
    results = expect_success([rank(r, 2, GANGWAY_SECRET="") for r in range(2)])
    assert "GANGWAY_SECRET is not set" in results[0].stderr
    results = expect_success([rank(r, 2, NCCL_DEBUG="INFO") for r in range(2)])
    assert "use the host route" in results[0].stderr
    assert all("sesame" not in r.stderr and "is not set" not in r.stderr for r in results)


def test_strangers_do_not_disturb_a_job(rank, port):
    first = rank(0, 2)
    noise = random.Random(1)
    garbage = [b"GET / HTTP/1.1\r\n\r\n", MAGIC[:3], hello(VERSION + 1), hello() + bytes(36)]
    garbage += [prefix + noise.randbytes(100_000) for prefix in (b"", MAGIC, hello())]
    with contextlib.ExitStack() as held:
        for _ in range(300):
            held.enter_context(connect(port))
        for message in garbage:
            with contextlib.suppress(ConnectionError):
                held.enter_context(connect(port)).sendall(message)
        connect(port).close()
        expect_failure([rank(1, 2, GANGWAY_SECRET="guess")], "[wrong-key]")
        expect_success([first, rank(1, 2)])


def test_a_stranger_learns_nothing_of_the_key_and_a_silent_one_is_dropped(rank, port):
    first = rank(0, 2)
    with connect(port) as silent, connect(port) as guesser:
        guesser.sendall(hello() + b"\x01" * 32)
        assert read_to_end(guesser)[HELLO_BYTES:] == bytes(32)
        assert len(read_to_end(silent)) == HELLO_BYTES
    expect_success([first, rank(1, 2)])


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (hello() + b"\x01" * 32, "[wrong-key]"),
        (None, "Connection refused"),  # Its own words, as a socket connected to itself hears.
        (hello(VERSION + 1), "[version-mismatch]"),
        (b"HTTP/1.1 400 Bad Request\r\n", "it answered in another protocol"),
    ],
)
def test_a_rank_does_not_trust_an_impostor(rank, port, answer, cause):
    with socket.create_server(("127.0.0.1", port)) as server:
        server.settimeout(0.1)
        process = rank(1, 2, GANGWAY_INIT_TIMEOUT=1)
        while process.poll() is None:
            with contextlib.suppress(OSError), server.accept()[0] as caller:
                caller.sendall(answer or caller.recv(HELLO_BYTES))
                read_to_end(caller)
    expect_failure([process], cause)


def test_a_call_that_the_deadline_cuts_short_does_not_hide_the_answer_before(rank, port):
    with socket.create_server(("127.0.0.1", port)) as server:
        server.settimeout(30)
        process = rank(1, 2, GANGWAY_INIT_TIMEOUT=2)
        with server.accept()[0] as caller, contextlib.suppress(OSError):
            caller.sendall(b"HTTP/1.1 400 Bad Request\r\n")
            read_to_end(caller)
        expect_failure([process], "it said nothing", "it answered in another protocol")


def test_missing_ranks_are_named_on_every_rank(rank):
    present = [rank(r, 7, GANGWAY_INIT_TIMEOUT=3) for r in (0, 1, 3)]
    expect_failure(present, "[rank-missing]", "ranks 2, 4-6 of 7 did not join")


def test_a_missing_rank_0_is_named(rank, port):
    expect_failure([rank(1, 2, GANGWAY_INIT_TIMEOUT=0.3)], "rank 0 is missing", f"port {port}")


@pytest.mark.parametrize("numbers", [(0, 1, 1), (0, 0, 1)])
def test_a_doubled_rank_is_named_on_every_rank(rank, numbers):
    expect_failure([rank(r, 3) for r in numbers], "[rank-duplicated]", f"rank {numbers[1]} is")


def test_a_rank_that_comes_just_after_a_failure_learns_of_it(rank):
    first = rank(0, 3)
    expect_failure([rank(1, 3), rank(1, 3)], "[rank-duplicated]")
    expect_failure([rank(2, 3), first], "[rank-duplicated]")


def test_differing_rank_counts_are_named(rank):
    expect_failure([rank(0, 2), rank(1, 3)], "[rank-count-mismatch]")


def test_one_ranks_own_failure_reaches_the_others(rank):
    healthy = [rank(0, 3), rank(1, 3)]
    assert "is joining" in healthy[0].stderr.readline()
    assert finish(rank(2, 3, GANGWAY_REQUIRE="warp")).returncode == 2
    expect_failure(healthy, "rank 2 failed", "GANGWAY_REQUIRE=warp")


@pytest.mark.parametrize(
    ("variable", "others"),
    [
        ("SLURM_JOB_ID", {}),
        ("SLURM_JOB_ID", {"SLURM_NTASKS": 2}),
        ("SLURM_JOB_ID", {"SLURM_NTASKS": 1, "LOCAL_WORLD_SIZE": 2}),
        ("PBS_JOBID", {}),
        ("LSB_JOBID", {}),
        ("TORCHELASTIC_RUN_ID", {"SLURM_JOB_ID": 5}),
        ("PMIX_NAMESPACE", {}),
        ("GANGWAY_JOB_ID", {"SLURM_JOB_ID": 5}),
    ],
)
def test_ranks_of_another_job_are_turned_away(rank, port, variable, others):
    def of_job(job, number):
        return rank(number, 2, NCCL_COMM_ID=f"127.0.0.1:{port}", **others | {variable: job})

    first = of_job(71, 0)
    connect(port).close()
    expect_failure([of_job(72, 1), of_job(72, 0)], "[job-mismatch]", f"{variable}=72", "has 71")
    expect_success([first, of_job(71, 1)])


@pytest.mark.parametrize(
    "own",
    [
        ({"SLURM_JOB_ID": 1, "SLURM_NTASKS": 1}, {"SLURM_JOB_ID": 2, "SLURM_NTASKS": 1}),
        ({"SLURM_JOB_ID": 1, "GANGWAY_JOB_ID": "a"}, {"SLURM_JOB_ID": 2, "GANGWAY_JOB_ID": "a"}),
        ({"SLURM_JOB_ID": 1}, {}),
        ({"TORCHELASTIC_RUN_ID": "none"}, {"TORCHELASTIC_RUN_ID": "b"}),
        ({"PMIX_NAMESPACE": "slurm.pmix.1.0"}, {"PMIX_NAMESPACE": "slurm.pmix.1.1"}),
    ],
)
def test_jobs_that_are_meant_to_join_do(rank, own):
    expect_success([rank(n, 2, **own[n]) for n in range(2)])


def test_a_port_in_use_is_named(rank, port):
    with socket.create_server(("127.0.0.1", port)):
        expect_failure([rank(0, 2)], "[port-in-use]")


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"RANK": 2}, "RANK=2 is not a number from 0 to 1"),
        ({"WORLD_SIZE": ""}, "WORLD_SIZE is not set"),
        ({"MASTER_ADDR": ""}, "nowhere to meet"),
        ({"MASTER_PORT": "http"}, "MASTER_PORT=http"),
        ({"NCCL_COMM_ID": "somewhere"}, "NCCL_COMM_ID=somewhere"),
    ],
)
def test_a_bad_job_variable_is_named(rank, variables, reason):
    result = finish(rank(0, 2, **variables))
    assert result.returncode == 2
    assert reason in result.stderr


def test_under_open_mpi():
    if shutil.which("mpirun") is None:
        pytest.skip("mpirun is not installed")
    launcher = ["mpirun", "--oversubscribe", "-np", 2]
    if os.geteuid() == 0:
        launcher.append("--allow-run-as-root")
    assert checked_report(run(*launcher, GANGWAY, "bench", "-e", "1K", "--json"))["ranks"] == 2
