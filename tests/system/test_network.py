"""The net route, and finding a way to the peer, between machines made of namespaces."""

import re
import shutil
import sys

import pytest
from harness import GANGWAY, SANITIZED, checked_report, finish, run, wait_until
from simulated import ENDLESS, outcome

A, B = "10.9.0.1", "10.9.0.2"
APART = ("net", [("direct", "no-gpu"), ("relay", "no-gpu"), ("host", "different-machines")])


def start_pair(hosts, *options, root=A, **variables):
    return [host.rank(n, 2, root, *options, **variables) for n, host in enumerate(hosts)]


def succeeds(processes):
    results = list(map(finish, processes))
    assert not any(result.returncode for result in results), results
    assert not any("WARN" in result.stderr for result in results), results
    return checked_report(results[0])


def listening(host):
    return {int(port) for port in re.findall(r":(\d+) +\S+:\*", host.sh("ss -ltnH"))}


def await_traffic(host):
    wait_until(lambda: host.sent_on("eth0") > 20 << 20)


@pytest.fixture
def hosts(lab):
    return lab.host(f"{A}/24"), lab.host(f"{B}/24")


def test_a_job_mixes_routes(hosts):
    report = succeeds([hosts[n // 2].rank(n, 4, A) for n in range(4)])
    for link in report["links"]:
        together = link["from"] // 2 == link["to"] // 2
        assert outcome(link) == (("host", APART[1][:2]) if together else APART)


def test_ipv6_alone_is_enough(lab):
    hosts = lab.host("fd09::1/64"), lab.host("fd09::2/64")
    assert outcome(succeeds(start_pair(hosts, root="[fd09::1]"))["links"][0]) == APART


def test_decoys_do_no_harm(lab):
    """Ahead of the card that works: one whose peer never answers, and Docker's usual address."""
    hosts = [lab.host(f"10.{n}.0.1/24", f"{own}/24") for n, own in enumerate((A, B), 1)]
    for other, host in zip((2, 1), hosts, strict=True):
        host.sh(
            f"ip route add 10.{other}.0.0/24 dev eth0;"
            f"ip neighbour add 10.{other}.0.1 lladdr 02:00:00:00:00:99 dev eth0;"
            "ip link add docker0 up type bridge; ip address add 172.17.0.2/16 dev docker0"
        )
    succeeds(start_pair(hosts))
    assert all(host.sent_on("eth0") < 10_000 < 1 << 19 < host.sent_on("eth1") for host in hosts)


@pytest.mark.parametrize(("choice", "used"), [("", "eth0"), ("eth1", "eth1"), ("^eth0", "eth1")])
def test_data_takes_the_chosen_interface(lab, choice, used):
    hosts = [lab.host(f"10.9.0.{n}/24", f"10.8.0.{n}/24") for n in (1, 2)]
    succeeds(start_pair(hosts, NCCL_SOCKET_IFNAME=choice))
    for host in hosts:
        assert [card for card in ("eth0", "eth1") if host.sent_on(card) > 1 << 19] == [used]


def test_only_the_given_ports_are_used(hosts):
    # The policy of a firewall: any other port that is called leads nowhere.
    for host in hosts:
        host.sh(
            "ip rule add priority 1 ipproto tcp dport 29500-29509 lookup main;"
            "ip rule add priority 2 ipproto tcp sport 29500-29509 lookup main;"
            "ip rule add priority 3 ipproto tcp prohibit"
        )
    succeeds(start_pair(hosts, GANGWAY_PORTS="29501-29509"))
    for result in map(finish, start_pair(hosts)):
        assert "[peer-unreachable]" in result.stderr
        assert "GANGWAY_PORTS" in result.stderr


@pytest.mark.parametrize(
    ("ports", "complaint"), [("29500", "[port-in-use]: all of"), ("9-1", "is not FIRST-LAST")]
)
def test_ports_that_cannot_be_used_are_named(hosts, ports, complaint):
    first, _ = start_pair(hosts, GANGWAY_PORTS=ports)
    assert complaint in finish(first).stderr


IMPOSTOR = """
import socket, sys
server, kept = socket.create_server(("", 29500)), []
print(flush=True)
while True:
    kept.append(server.accept()[0])
    if sys.argv[1] != "mute":
        kept[-1].recv(100)
        kept[-1].sendall(sys.argv[1].encode())
        kept.pop().close()
"""


@pytest.mark.parametrize(
    ("root", "impostor", "fate"),
    [
        (A, None, "Connection refused"),
        ("10.5.0.1", None, "Network is unreachable"),
        ("10.9.0.77", None, "silent, as behind a firewall"),
        (A, "mute", "not the peer, such as a proxy .*: it said nothing"),
        (A, "", "not the peer, such as a proxy .*: it hung up"),
        (
            A,
            "HTTP/1.1 503 Service Unavailable",
            "not the peer, .*: it answered in another protocol",
        ),
    ],
)
def test_each_address_is_listed_with_its_fate(hosts, root, impostor, fate):
    hosts[1].sh("ip neighbour add 10.9.0.77 lladdr 02:00:00:00:00:99 dev eth0")
    if impostor is not None:
        hosts[0].start(sys.executable, "-c", IMPOSTOR, impostor).stdout.readline()
    result = finish(hosts[1].rank(1, 2, root, GANGWAY_INIT_TIMEOUT=0.5))
    assert result.returncode == 1
    assert re.search(rf"\[root-unreachable].*{root} port 29500: [^;]*{fate}", result.stderr), result


def test_a_cut_link_is_an_error_that_names_the_rank(lab, hosts):
    processes = start_pair(hosts, *ENDLESS, GANGWAY_PEER_TIMEOUT=2)
    await_traffic(hosts[0])
    lab.switch.sh("ip link set port2 nomaster")
    for other, result in zip((1, 0), map(finish, processes), strict=True):
        assert result.returncode == 1
        assert re.search(rf"\[peer-silent]: .*rank {other}", result.stderr), result.stderr


def test_once_the_ranks_are_joined_no_port_takes_a_call(hosts):
    processes = start_pair(hosts, *ENDLESS)
    await_traffic(hosts[0])
    (port,) = listening(hosts[0])
    visit = f"import socket; socket.create_connection(('{A}', {port}), 0.5)"
    assert "timed out" in finish(hosts[1].start(sys.executable, "-c", visit)).stderr
    assert [process.poll() for process in processes] == [None, None]


@pytest.mark.usefixtures("namespaces")
def test_sealed_ranks_take_the_network_and_are_told_how_to_do_better():
    result = run(
        GANGWAY, "bench", "--ranks", 3, "--isolate", "sealed", "-e", "1M", "-n", 1, "--json"
    )
    for link in checked_report(result)["links"]:
        assert outcome(link) == ("net", [*APART[1][:2], ("host", "no-shared-socket")])
    assert result.stderr.count("slower than it could be") == 1


def test_without_ucx_the_refusal_says_what_to_install(tmp_path):
    (tmp_path / "bin").mkdir()
    result = run(shutil.copy(GANGWAY, tmp_path / "bin"), "bench", "--ranks", 2, "--route", "net")
    assert result.returncode == 1
    assert re.search(r"net refused: .*\[ucx-missing].*apt-get install libucx0", result.stderr)


@pytest.mark.skipif(SANITIZED, reason="a sanitized library cannot be preloaded")
@pytest.mark.parametrize("route", ["host", "net"])
def test_ucx_is_loaded_only_when_needed_and_leaves_the_process_alone(scripted_rank, route):
    program = """
import itertools, re, threading
def state():
    libc = ctypes.CDLL("libc.so.6")
    code = [ctypes.string_at(getattr(libc, name), 16) for name in ("mmap", "munmap", "madvise")]
    variables = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    names = sorted(entry for entry in itertools.takewhile(bool, variables) if b"UCX" in entry)
    return code, names, re.findall("Sig(?:Cgt|Ign|Blk).*", open("/proc/self/status").read())
# The C library sets up a signal of its own at the first thread.
threading.Thread().start()
before, comm = state(), join()
assert state() == before, (before, state())
print("libucp" in open("/proc/self/maps").read())
call("ncclCommDestroy", comm)
"""
    job = {"NCCL_SOCKET_IFNAME": "lo", "GANGWAY_REQUIRE": route}
    for result in map(finish, [scripted_rank(n, program, **job) for n in range(2)]):
        assert (result.returncode, result.stdout) == (0, f"{route == 'net'}\n"), result.stderr
