"""Firewalls, bad links and lost peers on the net route, under each release of UCX."""

import re
import signal
import time

import pytest
from harness import SANITIZED, finish, require

pytestmark = pytest.mark.skipif(SANITIZED, reason="Python cannot preload a sanitized library")

A, B = "10.9.0.1", "10.9.0.2"
CALLS = "tcp flags & (syn|ack) == syn"
JOIN = """
import threading, time
comm = join()
version = ctypes.CDLL("libucp.so.0").ucp_get_version_string
version.restype = ctypes.c_char_p
assert version().decode().startswith(os.environ.get("EXPECTED_UCX", "")), version()
"""
# UCX's own sizes, with which a large message waits at its sender to be fetched, as on RDMA.
RENDEZVOUS = {"UCX_TCP_TX_SEG_SIZE": "8k", "UCX_RNDV_THRESH": "16k"}
BOTH_PROTOCOLS = pytest.mark.parametrize("protocol", [{}, RENDEZVOUS], ids=["eager", "rendezvous"])


@pytest.fixture
def hosts(lab):
    require("nft", "tc")
    return lab.host(f"{A}/24"), lab.host(f"{B}/24")


def start_pair(hosts, script, root=A, **variables):
    return [host.script(n, root, script, **variables) for n, host in enumerate(hosts)]


def await_lines(processes):
    for process in processes:
        assert process.stdout.readline(), finish(process).stderr


def all_succeed(processes):
    results = list(map(finish, processes))
    assert [result.returncode for result in results] == [0, 0], results
    assert not any("WARN" in result.stderr for result in results), results


@BOTH_PROTOCOLS
def test_results_are_right_and_a_process_may_exit_with_its_communicator(hosts, ucx, protocol):
    script = JOIN + "check_sum(comm, 1 << 20); pass_message(comm, 3 << 20); check_sum(comm)"
    all_succeed(start_pair(hosts, script, **ucx, **protocol))


SEND_TO_A_STOPPED_PEER = """
check_sum(comm)
if RANK == 1:
    say("stopping")
    os.kill(os.getpid(), 19)
time.sleep(0.3)
say("sending")
if os.environ["ENDING"] == "abort":
    threading.Timer(0.5, nccl.ncclCommAbort, [comm]).start()
values = values_of(0, 8 << 20)
result = nccl.ncclBcast(address_of(values), ctypes.c_size_t(len(values)), 1, 0, comm, None)
say(result, nccl.ncclGetLastError(None).decode())
nccl.ncclCommAbort(comm)
time.sleep(0.3)
"""


@BOTH_PROTOCOLS
@pytest.mark.parametrize(
    ("ending", "error"), [("abort", "was aborted"), ("kill", r"\[peer-lost]: rank 1")]
)
def test_a_send_that_is_cut_short_does_not_end_the_sender(hosts, ucx, protocol, ending, error):
    script = JOIN + SEND_TO_A_STOPPED_PEER
    sender, receiver = start_pair(hosts, script, ENDING=ending, **ucx, **protocol)
    await_lines([receiver, sender])
    if ending == "kill":
        time.sleep(0.3)
        receiver.kill()
    result = finish(sender)
    assert result.returncode == 0, result.stderr
    assert re.search(error, result.stdout)


def test_ranks_are_joined_through_a_firewall_that_lets_only_one_call(lab, hosts, ucx):
    """Two jobs at once, since each waits for a call to time out: rank 0 is walled, or rank 1."""
    script = JOIN + "check_sum(comm, 1 << 18)"
    others = lab.host("10.9.0.3/24"), lab.host("10.9.0.4/24")
    for walled in (hosts[0], others[1]):
        walled.drop(f"tcp dport != 29500 {CALLS}")
    jobs = start_pair(hosts, script, **ucx), start_pair(others, script, "10.9.0.3", **ucx)
    for job in jobs:
        all_succeed(job)


def wall_off_ucx(hosts):
    """gangway's own sockets keep to GANGWAY_PORTS, and UCX's are moved by its own setting."""
    for host in hosts:
        host.drop(f"tcp dport 30000-30009 {CALLS}")
    return {"UCX_TCP_PORT_RANGE": "30000-30009"}


def test_a_firewall_that_drops_only_ucxs_calls_ends_init_at_the_probes_timeout(hosts, ucx):
    processes = start_pair(hosts, JOIN, GANGWAY_PROBE_TIMEOUT=1, **wall_off_ucx(hosts), **ucx)
    for result in map(finish, processes):
        assert result.returncode == 1
        assert re.search(r"\[ucx-failed]: .*nothing came through eth0 in time", result.stderr)


ABORTED_INIT = """
import threading, time
comm = ctypes.c_void_p()
threading.Timer(1.5, lambda: nccl.ncclCommAbort(comm)).start()
nccl.ncclCommInitRank(ctypes.byref(comm), RANKS, make_id(), RANK)
say(nccl.ncclGetLastError(None).decode())
"""


@pytest.mark.parametrize("dropped", ["ucx", "peers", "root", "name server"])
def test_abort_ends_an_init_whatever_it_waits_for(hosts, dropped):
    """Left alone, each of these would outlast the test."""
    variables = {"GANGWAY_PROBE_TIMEOUT": 1000}
    if dropped == "ucx":
        variables |= wall_off_ucx(hosts)
    elif dropped == "name server":
        hosts[0].drop("udp dport 53")
        hosts[1].sh(
            f"printf 'nameserver {A}\\noptions timeout:30 attempts:5\\n' >/tmp/resolv.conf;"
            "mount --bind /tmp/resolv.conf /etc/resolv.conf"
        )
        variables["NCCL_COMM_ID"] = "root.invalid:29500"
    else:
        for host in hosts:
            host.drop(CALLS if dropped == "root" else f"tcp dport != 29500 {CALLS}")
    results = list(map(finish, start_pair(hosts, ABORTED_INIT, **variables)))
    assert all("was aborted" in result.stdout for result in results), results


AFTER_A_SIGNAL = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
check_sum(comm)
say("ready")
signal.sigwait([signal.SIGUSR1])
"""


@pytest.mark.parametrize("deaf", [[0], [1], [0, 1]], ids=str)
@pytest.mark.parametrize("call", ["check_sum(comm)", "pass_message(comm, 1 << 20)"])
def test_a_data_connection_that_falls_silent_is_named(hosts, deaf, call):
    processes = start_pair(
        hosts,
        JOIN + AFTER_A_SIGNAL + f"{call}; {call}; check_sum(comm)",
        GANGWAY_PEER_TIMEOUT=2,
        UCX_TCP_PORT_RANGE="30000-30009",
    )
    await_lines(processes)
    for number in deaf:
        for port in ("sport", "dport"):
            hosts[number].drop(f"tcp {port} 30000-30009")
    for process in processes:
        process.send_signal(signal.SIGUSR1)
    for result in map(finish, processes):
        assert result.returncode == 1
        assert re.search(r"\[peer-silent]: the data connection to rank \d has", result.stderr)


def test_a_slow_link_is_not_silent(hosts):
    hosts[0].sh("tc qdisc add dev eth0 root tbf rate 5mbit burst 16k latency 50ms")
    script = JOIN + "pass_message(comm, 3 << 20); check_sum(comm)"
    all_succeed(start_pair(hosts, script, GANGWAY_PEER_TIMEOUT=2))


def test_a_stopped_peer_is_not_silent_however_much_waits_for_it(hosts, ucx):
    script = JOIN + AFTER_A_SIGNAL + "check_sum(comm, 1 << 21)"
    first, second = processes = start_pair(hosts, script, GANGWAY_PEER_TIMEOUT=1, **ucx)
    await_lines(processes)
    for process, number in (
        (second, signal.SIGSTOP),
        (first, signal.SIGUSR1),
        (second, signal.SIGUSR1),
    ):
        process.send_signal(number)
    time.sleep(4)
    second.send_signal(signal.SIGCONT)
    all_succeed(processes)


@pytest.mark.parametrize(
    ("setup", "evidence"),
    [
        (
            "ip address add 192.168.{0}.7/24 dev eth0; ip address add 10.9.0.{0}/24 dev eth0",
            r"reaches the address 10\.9\.0\.1, but UCX takes the first of eth0, 192\.168\.1\.7",
        ),
        (
            "ip address add 10.9.0.{0}/24 dev eth0 label eth0:1",
            r"reaches the address 10\.9\.0\.1, which has the label eth0:1",
        ),
    ],
    ids=["second", "label"],
)
def test_an_address_that_ucx_does_not_use_is_named(hosts, ucx, setup, evidence):
    for number, host in enumerate(hosts, 1):
        host.sh("ip address flush dev eth0;" + setup.format(number))
    for result in map(finish, start_pair(hosts, JOIN, GANGWAY_PROBE_TIMEOUT=1, **ucx)):
        assert re.search(rf"\[ucx-failed]: .*{evidence}", result.stderr), result.stderr


def test_a_second_address_does_no_harm_if_the_first_leads_to_the_peer_too(hosts, ucx):
    for number, host in enumerate(hosts, 1):
        host.sh(f"ip address add 10.8.0.{number}/24 dev eth0")
    all_succeed(start_pair(hosts, JOIN + "check_sum(comm)", **ucx))


COMMUNICATORS_MADE_AT_ONCE = """
parts = [ctypes.c_void_p() for _ in range(6)]
call("ncclGroupStart")
for part in parts:
    call("ncclCommSplit", comm, 0, RANK, ctypes.byref(part), None)
call("ncclGroupEnd")
while parts:
    for part in parts:
        check_sum(part, 1 << 17)
    call("ncclCommDestroy", parts.pop())
"""


@BOTH_PROTOCOLS
def test_ending_one_communicator_leaves_the_others_connections_alone(hosts, ucx, protocol):
    script = JOIN + COMMUNICATORS_MADE_AT_ONCE
    all_succeed(start_pair(hosts, script, GANGWAY_PEER_TIMEOUT=3, **ucx, **protocol))
