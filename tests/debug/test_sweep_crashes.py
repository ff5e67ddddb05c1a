"""A sweep calls no crash clean, in any process or under any sanitizer."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import pytest

FINDINGS = 66
OWN_FAILURE = 125
# ibv_devices makes one call, so there is one error path. What runs on it has no fault of its own.
ON_THE_PATH = "ibv_devices || {}; true"


@pytest.fixture(scope="module")
def crasher(installation):
    @cache
    def build(compiler="gcc"):
        program = installation.helper("crasher-" + compiler.replace(" ", ""))
        subprocess.run([*compiler.split(), "-w", "-pthread", "-o", program,
                        Path(__file__).parent / "clients/crasher.c"], check=True)
        program.chmod(0o755)
        return program

    return build


@pytest.fixture(scope="module")
def fixed_addresses():
    """The sanitizers cannot start under the wider address randomisation of newer kernels."""
    return ["setarch", "-R"] * (subprocess.run(["setarch", "-R", "true"]).returncode == 0)


@pytest.fixture
def sweep(cli, host, fixed_addresses):
    """Gives the result and the detail of the only path."""
    def run(program, script):
        result = cli("sweep", "--report=sweep.json", "--timeout=100s", *fixed_addresses, "sh", "-c",
                     script, program, CRASHER=str(program))
        assert result.status in (0, FINDINGS)
        (path,) = json.loads((host.home / "sweep.json").read_text())["paths"]
        assert (result.status == 0) == (path["result"] == "clean")
        return path["result"], path["detail"]

    return run


@pytest.mark.parametrize("how", [
    "segfault", "abort", "stack", "exit", "_exit", "again", "unwaited", "zombie", "wait", "waitpid",
    "wait4", "waitid", "system", "pclose"])
def test_a_crash_whose_status_is_swallowed_is_found(sweep, crasher, how):
    result, detail = sweep(crasher(), ON_THE_PATH.format(f'"$0" {how}'))
    assert result == "crash"
    assert detail.startswith("killed by SIGABRT" if how == "abort" else "killed by SIGSEGV")


@pytest.mark.parametrize("how", ["recover", "terminate", "block"])
def test_what_only_resembles_a_crash_is_clean(sweep, crasher, how):
    assert sweep(crasher(), ON_THE_PATH.format(f'"$0" {how}')) == ("clean", None)


def test_a_static_program_in_another_session_is_seen(sweep, crasher):
    script = ON_THE_PATH.format('setsid --fork "$0" segfault | cat')
    assert sweep(crasher("gcc -static"), script) == ("crash", "killed by SIGSEGV")


def test_a_crash_counts_although_the_fault_was_not_reached(sweep, crasher):
    result, detail = sweep(crasher(), 'if mkdir first; then ibv_devices; else "$0" abort; fi; true')
    assert result == "crash" and detail.startswith("killed by SIGABRT in crasher-gcc[")


@pytest.mark.parametrize("compiler, how, expected, named", [
    *((f"{compiler} -fsanitize={sanitizer}", *rest) for compiler in ("gcc", "clang")
      for sanitizer, *rest in [
          ("address,undefined", "freed", "crash", "AddressSanitizer: heap-use-after-free"),
          ("address,undefined", "overflow", "crash", "integer overflow"),
          ("undefined", "overflow", "crash", "integer overflow"),
          ("thread", "race", "crash", "ThreadSanitizer: data race"),
          ("thread", "segfault", "crash", "SEGV"),
          ("leak", "leak", "leak", "LeakSanitizer: Direct leak")]),
    ("clang -fsanitize=memory", "uninitialised", "crash", "use-of-uninitialized-value")])
def test_a_sanitizers_report_is_found(sweep, crasher, compiler, how, expected, named):
    options = " ".join(f"{name}SAN_OPTIONS=symbolize=0:verify_asan_link_order=0"
                       for name in ("A", "L", "M", "T", "UB"))
    script = f'export {options}; "$0" nothing || exit; ' + ON_THE_PATH.format(f'"$0" {how}')
    result, detail = sweep(crasher(compiler), script)
    assert result == expected and named in detail


def test_a_runtime_that_exports_nothing_is_heard(sweep, crasher):
    program = crasher("gcc -fsanitize=address -static-libasan")
    result, detail = sweep(program, ON_THE_PATH.format('"$0" segfault'))
    assert result == "crash" and detail.startswith("AddressSanitizer: SEGV")


@pytest.mark.parametrize("how", ["overflow", "leak"])
def test_what_is_reported_with_no_fault_is_left_out(sweep, crasher, how):
    program = crasher("gcc -fsanitize=address,undefined")
    assert sweep(program, f'"$0" {how}; ibv_devices; true') == ("clean", None)


def test_a_crash_with_no_fault_ends_the_sweep(cli, crasher):
    result = cli("sweep", "sh", "-c", '"$0" abort; ibv_devices', crasher())
    assert result.status == OWN_FAILURE and "crashes with no fault at all" in result.err


def test_a_run_ends_all_that_it_started_and_nothing_else(installation, host):
    command = "setsid sleep 1000 & echo $! >started; false"
    script = f"sleep 1000 & echo $! >older; exec \"$0\" sweep sh -c '{command}'"
    process = host.start(["sh", "-c", script, installation.weft])
    process.await_output("fails with no fault")
    assert [os.path.exists(f"/proc/{int((host.home / name).read_text())}")
            for name in ("started", "older")] == [False, True]


def test_an_ordinary_run_gets_no_handlers(installation, host):
    caught = ["grep", "SigCgt", "/proc/self/status"]
    assert host.run(installation.run(caught, "--check")).out == host.run(caught).out
