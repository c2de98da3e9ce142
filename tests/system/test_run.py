"""`gangway run`."""

import shutil
import signal
import sys

import pytest
from harness import GANGWAY, LIBRARY, SANITIZED, finish, run

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitized library cannot be preloaded")

# Finds NCCL as a linked program would: among the symbols that are already loaded.
PRINT_VERSION = """
import ctypes
version = ctypes.c_int()
ctypes.CDLL(None).ncclGetVersion(ctypes.byref(version))
print(version.value)
"""


@pytest.fixture(params=["plain", "first in its namespace"])
def prefix(request):
    return [] if request.param == "plain" else request.getfixturevalue("namespaces")


def test_the_library_is_preloaded_and_named_for_vllm():
    assert run(GANGWAY, "run", "--", sys.executable, "-c", PRINT_VERSION).stdout == "22809\n"
    shown = run(
        GANGWAY, "run", "printenv", "LD_PRELOAD", "VLLM_NCCL_SO_PATH", LD_PRELOAD="libm.so.6"
    )
    assert shown.stdout.splitlines() == [f"{LIBRARY}:libm.so.6", str(LIBRARY)]


def test_an_installation_may_move_to_a_path_with_spaces(tmp_path):
    home = tmp_path / "my tools"
    (home / "bin").mkdir(parents=True)
    (tmp_path / "link").symlink_to(shutil.copy(GANGWAY, home / "bin"))
    missing = run(tmp_path / "link", "run", "true")
    assert missing.returncode == 2
    assert "my tools/lib/gangway/libnccl.so.2" in missing.stderr

    shutil.copytree(LIBRARY.parent, home / "lib/gangway")
    result = run(tmp_path / "link", "run", sys.executable, "-c", PRINT_VERSION)
    assert (result.stdout, result.stderr) == ("22809\n", "")


def test_the_programs_words_reach_it_untouched():
    words = ["--help", "--", "", "a b", "bench", "[x,y]"]
    assert run(GANGWAY, "run", "--", "printf", "%s\n", *words).stdout.splitlines() == words


def test_exit_status(prefix, tmp_path):
    assert run(*prefix, GANGWAY, "run", "sh", "-c", "exit 42").returncode == 42
    killed = run(*prefix, GANGWAY, "run", "sh", "-c", "kill -TERM $$").returncode
    assert killed == (128 + signal.SIGTERM if prefix else -signal.SIGTERM)
    missing = run(*prefix, GANGWAY, "run", "no-such-program")
    assert (missing.returncode, "no-such-program" in missing.stderr) == (127, True)
    assert run(*prefix, GANGWAY, "run", tmp_path).returncode == 126
    assert run(*prefix, GANGWAY, "run", "--").returncode == 2


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_signals_are_forwarded_by_a_containers_first_process(namespaces, name):
    program = f"trap 'exit 7' {name}; kill -{name} 1; sleep 30 & wait"
    assert run(*namespaces, GANGWAY, "run", "sh", "-c", program).returncode == 7


def test_orphans_are_reaped(namespaces):
    program = "orphan=$(true & echo $!); while [ -e /proc/$orphan ]; do sleep 0.05; done"
    assert run(*namespaces, GANGWAY, "run", "sh", "-c", program).returncode == 0


def test_containers_get_different_pid_numbers(namespaces, start):
    program = "echo $$; exec sleep 60"
    processes = [start(*namespaces, GANGWAY, "run", "sh", "-c", program) for _ in range(8)]
    assert len({int(process.stdout.readline()) for process in processes}) == 8
    processes[0].kill()
    assert finish(processes[0]).stdout == ""
