"""The steps of the GPU suite for programs on NIXL, UCX, UCC and TensorPipe.

Each program checks its own results. It runs isolated under gangway, and without gangway in one
container.
"""

import json
import re
import statistics
import sys
from collections.abc import Mapping

from checks import HARSH, Job, python_job, require_modules, run_jobs, spread
from machine import Command, Sharing
from nccl_tests import ISOLATED
from suite import SOURCE, NotRunError, Suite, require

PROGRAMS = SOURCE / "bench/programs"
NIXL, RPC = str(PROGRAMS / "nixl_pages.py"), str(PROGRAMS / "rpc_tensors.py")
# Without it, UCX reads over TCP wherever it finds no NVLink, as on one GPU.
STOCK_UCX = {"UCX_CUDA_IPC_ENABLE_GET_ZCOPY": "on"}
SAYS_ROUTE = {"NCCL_DEBUG": "VERSION"}
# The host names of these containers do not resolve.
RPC_ISOLATED = SAYS_ROUTE | {"TP_SOCKET_IFNAME": "eth0", "GLOO_SOCKET_IFNAME": "eth0"}
MIB = 1 << 20


def measure(
    suite: Suite, sharing: Sharing, name: str, command: Command, logged: str, **variables: str
) -> dict[str, float]:
    runs = []
    for _ in range(suite.repeats):
        output = sharing.run(command, 120, **variables)
        require(logged in output.out + output.err, f"no '{logged}' in {output.err}")
        runs += [
            json.loads(line) for line in re.findall(r"^figures (.*)", output.out, re.MULTILINE)
        ]
    require(len(runs) == suite.repeats, f"{name} printed no figures")
    medians = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
    suite.figures[f"{name}, {sharing.name}"] = medians
    shown = "; ".join(f"{key} {value:.4g}" for key, value in medians.items())
    suite.note("measured", f"{name}, {sharing.name}", shown)
    return medians


def stock_job(suite: Suite, sharing: Sharing, *program: str) -> Command:
    return suite.isolated(2, "none", *spread(sharing), sys.executable, *program)


def nixl(suite: Suite, sharing: Sharing) -> None:
    require_modules("torch", "nixl")
    stock = measure(suite, sharing, "NIXL", stock_job(suite, sharing, NIXL), "", **STOCK_UCX)
    job = python_job(suite, sharing, 2, "container", NIXL)
    direct = measure(suite, sharing, "NIXL, direct", job, "by direct", **SAYS_ROUTE)
    relay = measure(suite, sharing, "NIXL, relay", suite.on_relay(job), "by relay", **SAYS_ROUTE)

    def judge(route: str, ours: Mapping[str, float], case: str, factor: int) -> None:
        claim = f"NIXL's {case} on {route} is at least {factor} x stock, {sharing.name}"
        evidence = f"{ours[case]:.0f} us against {stock[case]:.0f}"
        suite.judge(ours[case] * factor <= stock[case], claim, evidence)

    small, large = "READ 8192 x 32 KiB", "READ 128 x 2048 KiB"
    judge("direct", direct, small, 20)
    judge("direct", direct, large, 1)
    judge("direct", direct, "READ 1 x 32 KiB", 1)
    if sharing.at_once:
        judge("relay", relay, small, 10)
        speed = 256 * MIB / relay[large] / 1e3
        suite.judge(speed >= 100, f"NIXL's {large} on relay reaches 100 GB/s", f"{speed:.0f}")
    memory, cores = (max(direct[key], relay[key]) for key in ("GPU MiB", "idle cores"))
    suite.judge(memory <= 64, "a peer takes at most 64 MiB of the GPU", f"{memory:.0f} MiB")
    # NIXL's own progress thread never sleeps.
    added = cores - stock["idle cores"]
    suite.judge(added < 0.1, "gangway keeps no core busy when idle", f"{added:.3f} cores more")


def rpc(suite: Suite, sharing: Sharing) -> None:
    require_modules("torch")
    command = stock_job(suite, sharing, RPC)
    measure(suite, sharing, "RPC", command, "", TP_SOCKET_IFNAME="lo")
    job = python_job(suite, sharing, 2, "container", RPC)
    ours = measure(suite, sharing, "RPC, direct", job, "by direct", **RPC_ISOLATED)
    speed = 256 * MIB / ours["256 MiB"] / 1e3
    suite.judge(speed >= 50, f"RPC of 256 MiB reaches 50 GB/s, {sharing.name}", f"{speed:.0f}")


def mpi(suite: Suite, sharing: Sharing) -> None:
    require_modules("cupy")
    if (prefix := suite.open_mpi) is None:
        raise NotRunError("give --open-mpi")
    options = {"pml": "ucx", "opal_common_ucx_tls": "any", "opal_common_ucx_devices": "any"}
    options |= {"coll_ucc_enable": "1", "coll_ucc_priority": "100"}
    variables = {f"OMPI_MCA_{name}": value for name, value in options.items()}
    variables |= {"PMIX_MCA_gds": "hash"}

    def job(*each: str | int) -> Command:
        start: Command = [prefix / "bin/mpirun", "--allow-run-as-root", "--oversubscribe"]
        program: Command = [PROGRAMS / "mpi_gpu_buffers.py", prefix / "lib/libmpi.so.40"]
        return [*start, "--bind-to", "none", "-np", 2, *each, sys.executable, *program]

    stock = measure(suite, sharing, "MPI", job(), "", **variables, **STOCK_UCX)
    isolated = job(*map(str, [*ISOLATED, suite.gangway, "run", "--"]))
    ours = measure(
        suite, sharing, "MPI, direct", isolated, "go by direct", **variables, **SAYS_ROUTE
    )
    case = "all_reduce 64 MiB"
    claim = f"MPI's {case} is no slower than stock, {sharing.name}"
    suite.judge(ours[case] <= stock[case], claim, f"{ours[case]:.0f} us against {stock[case]:.0f}")


def transfer_programs(suite: Suite, sharing: Sharing) -> None:
    """What the three steps above do not run."""
    require_modules("torch", "nixl")
    threads = python_job(suite, sharing, 2, "container", NIXL, "--threads", "4")
    busy: Command = [*threads, "--busy"]
    tensors = python_job(suite, sharing, 2, "container", RPC)
    jobs = [
        Job("NIXL, 4 threads, busy", busy, "go by direct", variables=SAYS_ROUTE),
        Job(
            "NIXL, the same on the relay", suite.on_relay(busy), "go by relay", variables=SAYS_ROUTE
        ),
        Job(
            "NIXL, host", threads, "go by host", variables=SAYS_ROUTE | {"GANGWAY_REQUIRE": "host"}
        ),
        Job("NIXL, expandable segments", threads, "go by direct", variables=SAYS_ROUTE | HARSH),
        Job("RPC, relay", suite.on_relay(tensors), "go by relay", variables=RPC_ISOLATED),
        Job("RPC, expandable segments", tensors, "go by direct", variables=RPC_ISOLATED | HARSH),
        Job("RPC, switched off", tensors, "", variables=RPC_ISOLATED | {"GANGWAY_MODE": "off"}),
        Job(
            "RPC, no route",
            tensors,
            "TensorPipe's own connection",
            variables=RPC_ISOLATED | {"NCCL_P2P_DISABLE": "1", "NCCL_SHM_DISABLE": "1"},
        ),
    ]
    if suite.ucx_perftest is None:
        suite.note("not run", "ucx_perftest", "give --ucx-perftest")
    else:
        client = '[ "$RANK" = 0 ] || { sleep 2; set -- "$@" "$MASTER_ADDR"; }; exec "$@"'
        for test in ("tag_bw", "ucp_get", "ucp_put_bw"):
            each: Command = [suite.gangway, "run", "--", suite.ucx_perftest, "-t", test]
            each = [*each, "-m", "cuda", "-s", 16 * MIB, "-n", 200, "-w", 10]
            command = suite.isolated(2, "container", "sh", "-c", client, "sh", *each)
            jobs.append(Job(f"ucx_perftest {test}", command, "go by direct", "^Final:", SAYS_ROUTE))
    run_jobs(suite, sharing, jobs)
