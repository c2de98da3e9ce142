"""The library as a guest in a process that is short of something, a daemon, or a forked child."""

import os
import re
import signal

import pytest
from harness import SANITIZED, finish

pytestmark = pytest.mark.skipif(SANITIZED, reason="Python cannot preload a sanitized library")

ON_LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "GANGWAY_SECRET": "open sesame"}

# Each limit is tried in a child of its own, so that each is the first use of the library.
UNDER_EACH_LIMIT = """
import resource
kind, limited, limits = os.environ["KIND"], int(os.environ["LIMITED"]), eval(os.environ["LIMITS"])
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def attempt(limit):
    made, comm = make_id(), ctypes.c_void_p()
    values = array.array("i", [RANK + 1]) * 100_000
    if kind == "AS":
        limit = int(open("/proc/self/statm").read().split()[0]) * 4096 + (limit << 20)
    if RANK == limited:
        hard = -1 if kind == "AS" else limit
        resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (limit, hard))
    buffer = address_of(values)
    result = nccl.ncclCommInitRank(ctypes.byref(comm), RANKS, made, RANK) or nccl.ncclAllReduce(
        buffer, buffer, ctypes.c_size_t(len(values)), 2, 0, comm, None
    )
    assert result or values.count(3) == len(values)
    os.write(1, (nccl.ncclGetLastError(None).replace(b"\\n", b" ") if result else b"ok") + b"\\n")
    nccl.ncclCommAbort(comm)
ends = [open(os.environ["TURNS"] + name, mode, 0) for name, mode in
    ((("0", "wb"), ("1", "rb")) if RANK == 0 else (("0", "rb"), ("1", "wb")))]
sent, heard = ends if RANK == 0 else ends[::-1]
for limit in limits:
    sent.write(b"x"), heard.read(1)
    if os.fork() == 0:
        sent.close(), heard.close()
        attempt(limit)
        os._exit(0)
    assert (status := os.wait()[1]) == 0, f"status {status} at the limit {limit}"
"""


@pytest.fixture
def sweep(scripted_rank, tmp_path):
    """What the limited rank got under each limit."""

    def run(limited, **variables):
        for name in "01":
            if not (tmp_path / name).exists():
                os.mkfifo(tmp_path / name)
        job = ON_LOOPBACK | variables | {"LIMITED": limited, "TURNS": f"{tmp_path}/"}
        quick = {"GANGWAY_INIT_TIMEOUT": 1, "GANGWAY_PROBE_TIMEOUT": 1, "GANGWAY_SECRET": ""}
        ranks = [scripted_rank(n, UNDER_EACH_LIMIT, **job | quick) for n in range(2)]
        results = list(map(finish, ranks))
        assert [result.returncode for result in results] == [0, 0], results
        return results[limited].stdout.splitlines()

    return run


def expect_cause_until_it_works(outcomes, cause):
    assert outcomes[0] != "ok" == outcomes[-1]
    assert [line for line in outcomes if line != "ok" and f"[{cause}]" not in line] == []


@pytest.mark.parametrize("limited", [0, 1])
def test_too_few_descriptors_are_named_on_host(sweep, limited):
    outcomes = sweep(limited, KIND="NOFILE", LIMITS="range(3, 36)", GANGWAY_REQUIRE="host")
    expect_cause_until_it_works(outcomes, "descriptor-limit")


def test_too_few_descriptors_are_named_on_net(sweep, ucx):
    outcomes = sweep(1, KIND="NOFILE", LIMITS="range(12, 44)", GANGWAY_REQUIRE="net", **ucx)
    expect_cause_until_it_works(outcomes, "descriptor-limit")


def test_too_little_address_space_is_named(sweep, ucx):
    limits = "[*range(2, 110, 3), 1024]"
    outcomes = sweep(1, KIND="AS", LIMITS=limits, GANGWAY_REQUIRE="net", **ucx)
    expect_cause_until_it_works(outcomes, "address-space-limit")


AS_A_DAEMON = """
sys.stdout = sys.stderr = os.fdopen(os.dup(1), "w")
os.closerange(0, 3)
comm, part = join(), ctypes.c_void_p()
call("ncclCommSplit", comm, 0, RANK, ctypes.byref(part), None)
unused = make_id()
for each in (comm, part):
    check_sum(each)
say([number for number in range(3) if os.path.lexists(f"/proc/self/fd/{number}")])
"""


@pytest.mark.parametrize("route", ["host", "net"])
def test_descriptors_0_to_2_stay_closed(scripted_rank, route):
    job = ON_LOOPBACK | {"GANGWAY_REQUIRE": route, "NCCL_DEBUG": "INFO"}
    results = map(finish, [scripted_rank(n, AS_A_DAEMON, **job) for n in range(2)])
    assert [(result.returncode, result.stdout) for result in results] == [(0, "[]\n")] * 2


@pytest.mark.parametrize(
    ("setup", "number"),
    [
        ("read, write = os.pipe(); os.close(read); os.dup2(write, 2)", signal.SIGPIPE),
        (
            "import resource, tempfile; file = tempfile.TemporaryFile(); os.dup2(file.fileno(), 2);"
            "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))",
            signal.SIGXFSZ,
        ),
    ],
    ids=["pipe", "file size"],
)
def test_a_line_that_cannot_be_written_does_not_end_the_process(scripted_rank, setup, number):
    script = f"import signal; signal.signal({number:d}, signal.SIG_DFL); {setup}\n"
    result = finish(scripted_rank(0, script + "say(nccl.ncclCommCount(None, None))"))
    assert (result.returncode, result.stdout) == (0, "4\n")


IN_A_CHILD = """
comm = join()
check_sum(comm)
if os.environ["PARENT"] == "has ended its own":
    call("ncclCommDestroy", comm)
if os.fork() == 0:
    check_sum(join())
    sys.exit()
say(os.wait()[1])
if os.environ["PARENT"] == "has one":
    check_sum(comm)
"""


@pytest.mark.parametrize("parent", ["has one", "has ended its own"])
def test_a_forked_child_uses_net_or_is_told_that_the_fork_is_why_not(scripted_rank, ucx, parent):
    job = ON_LOOPBACK | ucx | {"GANGWAY_REQUIRE": "net", "PARENT": parent}
    for result in map(finish, [scripted_rank(n, IN_A_CHILD, **job) for n in range(2)]):
        assert result.returncode == 0, result.stderr
        refused = parent == "has one"
        assert (result.stdout != "0\n", "[ucx-forked]" in result.stderr) == (refused, refused)


MANY_UNUSED_IDS = """
del os.environ["NCCL_COMM_ID"]
def held():
    return [len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task")]
ids, after_one = [make_id()], held()
ids += [make_id() for _ in range(2000)]
assert held() == after_one, (held(), after_one)
for made in (ids[7], ids[0], ids[7]):
    comm = ctypes.c_void_p()
    say(nccl.ncclCommInitRank(ctypes.byref(comm), 1, made, 0))
"""


def test_unused_ids_cost_no_descriptors_or_threads_and_each_works_once(scripted_rank):
    result = finish(scripted_rank(0, MANY_UNUSED_IDS))
    assert (result.returncode, result.stdout) == (0, "0\n0\n2\n"), result.stderr
    assert re.search(r"\[root-unreachable]: the id has been used", result.stderr)
