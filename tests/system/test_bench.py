"""`gangway bench`, starting its own ranks."""

import itertools
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, GANGWAY, LIBRARY, SANITIZED, checked_report, finish, run, wait_until

SHORT = ["-e", "1M", "-f", "16", "-n", "2", "-w", "1"]
LONG = ["-b", "4M", "-e", "4M", "-n", "1000000"]


def bench(*options, **variables):
    return run(GANGWAY, "bench", *options, **variables)


def leaves_of(pid):
    """The processes at the ends of this one's family tree."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [leaf for child in children for leaf in leaves_of(int(child))] or [pid]


@pytest.mark.parametrize(
    ("op", "bus_factor"),
    [
        ("all_reduce", 4 / 3),
        ("all_gather", 2 / 3),
        ("reduce_scatter", 2 / 3),
        ("broadcast", 1),
        ("reduce", 1),
        ("alltoall", 2 / 3),
        ("gather", 2 / 3),
        ("scatter", 2 / 3),
        ("sendrecv", 1),
    ],
)
def test_json_has_the_promised_fields(op, bus_factor):
    report = checked_report(bench(op, "--ranks", 3, "-b", 12, *SHORT, "--json"))
    assert (report["device"], report["ranks"]) == ("cpu", 3)
    pairs = [(link["from"], link["to"]) for link in report["links"]]
    assert pairs == list(itertools.combinations(range(3), 2))
    for link in report["links"]:
        assert link["route"] == "host"
        assert [(r["route"], r["cause"]) for r in link["refused"]] == [
            ("direct", "no-gpu"),
            ("relay", "no-gpu"),
        ]
        assert link["path"] is None
    assert [row["bytes"] for row in report["results"]] == [12 * 16**i for i in range(5)]
    for row in report["results"]:
        assert (row["op"], row["type"]) == (op, "float")
        assert row["algbw"] == pytest.approx(row["bytes"] / row["time_us"] / 1000)
        assert row["busbw"] == pytest.approx(row["algbw"] * bus_factor)


@pytest.mark.parametrize("kind", ["half", "bfloat16", "double", "int32", "int64"])
def test_other_types(kind):
    checked_report(bench("--ranks", 9, "-d", kind, "-b", 0, *SHORT, "--json"))


def test_the_table_has_a_line_per_pair_and_nccl_tests_columns():
    result = bench("--ranks", 2, "-b", "1K", "-e", "2K")
    assert (result.returncode, result.stderr) == (0, "")
    assert "# rank 0 <-> rank 1: host" in result.stdout
    rows = [line.split() for line in result.stdout.splitlines() if not line.startswith("#")]
    assert [row[:5] + row[8::4] for row in rows] == [
        ["1024", "256", "float", "sum", "-1", "0", "0"],
        ["2048", "512", "float", "sum", "-1", "0", "0"],
    ]


def test_a_library_given_by_path_is_measured():
    assert checked_report(bench("--ranks", 2, *SHORT, "--json", "--library", LIBRARY))["links"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ([], "give --ranks N"),
        (["--ranks", 0], "--ranks"),
        (["--ranks", "two"], "--ranks"),
        (["--isolate", "container"], "--isolate needs --ranks"),
        (["--ranks", 2, "--isolate", "vm"], "--isolate"),
        (["--ranks", 2, "hypercube"], "'hypercube' is not supported"),
        (["--ranks", 2, "--route", "rail"], "direct, relay, host, net"),
        (["--ranks", 2, "-b", "1X"], "'1X' is not a size"),
        (["--ranks", 2, "-b", "2M", "-e", "1M"], "-b 2M is larger than -e 1M"),
        (["--ranks", 2, "-f", 1], "--stepfactor"),
        (["--ranks", 2, "-n", 0], "--iters"),
        (["--ranks", 2, "--library", "/nonexistent.so"], "/nonexistent.so"),
        (["--ranks", 2, "\x1b[2J"], "\\x1b[2J"),
    ],
)
def test_bad_usage(options, reason):
    result = bench(*options)
    assert (result.returncode, result.stdout) == (2, "")
    assert reason in result.stderr


@pytest.mark.parametrize(
    "name", ["GANGWAY_REQUIRE", "GANGWAY_DEVICE", "GANGWAY_INIT_TIMEOUT", "GANGWAY_PROBE_TIMEOUT"]
)
def test_a_bad_setting_is_named(name):
    result = bench("--ranks", 2, **{name: "fast"})
    assert result.returncode == 2
    assert f"{name}=fast" in result.stderr


def test_a_route_that_cannot_be_had_is_a_fault_said_once():
    result = bench("--ranks", 4, "--route", "direct")
    assert result.returncode == 1
    assert result.stderr.count("[no-route]") == 1
    assert "[no-gpu]" in result.stderr


def test_a_limit_on_file_sizes_is_an_error_and_no_crash():
    result = run("prlimit", "--fsize=4096", GANGWAY, "bench", "--ranks", 4, *SHORT)
    assert result.returncode == 1
    assert "ulimit -f" in result.stderr


@pytest.mark.skipif(SANITIZED, reason="the sanitizers need descriptors of their own")
@pytest.mark.parametrize("limit", [18, 22, 26, 30])
def test_running_out_of_descriptors_is_named(limit):
    result = run("prlimit", f"--nofile={limit}", GANGWAY, "bench", "--ranks", 4, *SHORT)
    assert result.returncode == 1
    assert "Too many open files" in result.stderr or "[descriptor-limit]" in result.stderr


def test_a_size_beyond_memory_is_refused():
    result = bench("--ranks", 2, "-e", "1T")
    assert result.returncode == 1
    assert "does not fit in memory" in result.stderr


@pytest.mark.usefixtures("namespaces")
def test_containers_are_private_show_progress_and_end_with_a_killed_rank(start):
    process = start(GANGWAY, "bench", "--ranks", 2, "--isolate", "container", *LONG, "--json")
    assert "measuring 4194304 bytes" in process.stderr.readline()
    ranks = leaves_of(process.pid)
    assert len(ranks) == 2
    everyone = [os.getpid(), *ranks]
    for kind in ("pid", "ipc", "net", "uts", "mnt"):
        assert len({Path(f"/proc/{pid}/ns/{kind}").readlink() for pid in everyone}) == 3, kind
    for path in ("tmp", "dev/shm"):
        assert len({Path(f"/proc/{pid}/root/{path}").stat().st_dev for pid in everyone}) == 3, path

    os.kill(ranks[1], signal.SIGKILL)
    result = finish(process)
    assert result.returncode == 1
    assert "rank 1 was ended by signal 9" in result.stderr


def test_no_rank_outlives_the_command(start):
    process = start(GANGWAY, "bench", "--ranks", 2, *LONG)
    process.stdout.readline()
    ranks = leaves_of(process.pid)
    process.kill()

    def is_gone(pid):
        try:
            return "zombie" in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return True

    assert wait_until(lambda: all(is_gone(pid) for pid in ranks))


@pytest.mark.usefixtures("namespaces")
def test_sealed_ranks_on_the_cpu_are_told_to_share_a_directory(tmp_path):
    result = bench("--ranks", 2, "--isolate", "sealed", "--route", "host", GANGWAY_DIR=tmp_path)
    assert result.returncode == 1
    assert "[no-shared-socket]" in result.stderr


@pytest.mark.usefixtures("namespaces")
def test_isolation_needs_no_root_and_survives_being_started_from_tmp():
    if os.geteuid() != 0:
        pytest.skip("every test here already runs without root")
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    if run(*nobody, "unshare", "--map-root-user", "true").returncode != 0:
        pytest.skip("this machine gives users no namespaces")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        copy = shutil.copy(GANGWAY, directory)
        options = ["--ranks", 3, "--isolate", "container", *SHORT, "--json"]
        checked_report(run(*nobody, copy, "bench", *options))


@pytest.mark.skipif(SANITIZED, reason="the leak checker cannot work under a masked /proc")
@pytest.mark.parametrize(
    ("obstacle", "step"),
    [
        ("echo 0 >/proc/sys/user/max_net_namespaces", "creating a private network namespace"),
        ("echo 1 >/proc/sys/user/max_pid_namespaces", "creating a private PID namespace"),
        ('mount -t tmpfs none /proc/sys && set -- unshare -r "$@"', "mounting a private /proc"),
    ],
)
@pytest.mark.usefixtures("namespaces")
def test_a_refused_step_is_named_and_nothing_runs(obstacle, step):
    # The limits and the mount are those of a user namespace made for this test.
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{obstacle} && exec "$@"', "sh"]
    result = run(*inside, GANGWAY, "bench", "--ranks", 2, "--isolate", "container")
    assert (result.returncode, result.stdout) == (2, "")
    assert step in result.stderr


@pytest.mark.usefixtures("namespaces")
def test_a_build_under_tmp_stays_in_sight_of_ranks_that_start_inside_it():
    with tempfile.TemporaryDirectory(dir="/tmp") as build:
        inside = Path(build, "bench")
        inside.mkdir()
        launcher = shutil.copy(BUILD / "bench/isolated_ranks", inside)
        Path(build, "beside").touch()
        result = run("env", "-C", inside, launcher, 1, "sealed", "test", "-e", f"{build}/beside")
    assert result.returncode == 0, result.stderr
