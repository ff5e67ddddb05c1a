"""`weft doctor`."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.bundles import bundled_plugin

PROBLEM_FOUND = 1
VERBS_PROGRAM = """
void* ibv_get_device_list(int* count);
int main(void) { return ibv_get_device_list(0) == 0; }
"""


def says(result, verdict, subject, detail=""):
    return re.search(rf"^  {verdict} +{re.escape(subject)} .*{re.escape(detail)}", result.out,
                     re.MULTILINE)


@pytest.fixture
def doctor(installation, host):
    def run(*words, refusing=None):
        sandbox = [installation.helper("refuse_call"), refusing] if refusing else []
        return host.run([*sandbox, installation.weft, "doctor", *words])
    return run


@pytest.fixture
def program(host):
    """Makes an executable file from bytes, or by linking VERBS_PROGRAM with some flags."""
    def make(content=None, flags=()):
        path = host.home / "program"
        if content is None:
            subprocess.run(["cc", "-xc", "-", "-xnone", "-o", path, *flags], input=VERBS_PROGRAM,
                           text=True, check=True)
        else:
            path.write_bytes(content)
        path.chmod(0o755)
        return path
    return make


@pytest.mark.parametrize("link", ["Ethernet", "InfiniBand"])
def test_a_healthy_host_moves_data(doctor, link):
    result = doctor("--link", link.lower())
    assert (result.status, result.err) == (0, "")
    assert says(result, "ok", "transfer", f"weft0 ({link})")


def test_rings_only_switches_the_fast_paths_off(doctor):
    result = doctor("--rings-only")
    assert result.status == 0
    assert says(result, "off", "process_vm_*")


def test_a_forbidden_fast_path_is_explained_and_data_still_moves(doctor):
    result = doctor(refusing="process_vm_writev")
    assert says(result, "off", "process_vm_*", "Operation not permitted")
    assert says(result, "note", "seccomp")
    assert says(result, "ok", "transfer") and result.status == 0


def test_a_host_without_memfd_has_a_problem(doctor):
    result = doctor(refusing="memfd_create")
    assert says(result, "PROBLEM", "memfd", "Operation not permitted")
    assert result.status == PROBLEM_FOUND


def test_a_stock_program_will_use_weft(doctor):
    result = doctor("rping")
    assert says(result, "ok", "verbs", "librdmacm.so.1") and result.status == 0


def test_a_script_is_judged_by_its_interpreter_and_not_run(doctor, program, host):
    result = doctor(program(b"#!/usr/bin/env -S A=b bash -e\ntouch ran\n"))
    assert says(result, "note", "script") and says(result, "ok", "file", "/bash")
    assert says(result, "note", "verbs", "does not link them")
    assert not (host.home / "ran").exists()


def patched(old, new):
    return Path("/usr/bin/ibv_devices").read_bytes().replace(old, new, 1)


def with_machine(number):
    image = Path("/usr/bin/ibv_devices").read_bytes()
    return image[:18] + bytes([number, 0]) + image[20:]


@pytest.mark.parametrize("content, subject", [
    (lambda: b"", "file"),
    (lambda: Path("/usr/bin/ibv_devices").read_bytes()[:100], "file"),
    (lambda: b"#!/absent\n", "file"),
    (lambda: b"#!./program\n", "script"),
    (lambda: with_machine(22), "architecture"),
    (lambda: patched(b"/ld-linux", b"/ld-musl-"), "C library"),
    (lambda: patched(b"libc.so.6\0", b"libq.so.6\0"), "missing library"),
], ids=["empty", "truncated", "no interpreter", "loop", "s390", "musl", "missing library"])
def test_an_unusable_file_is_a_problem(doctor, program, content, subject):
    result = doctor(program(content()))
    assert says(result, "PROBLEM", subject) and result.status == PROBLEM_FOUND


def test_an_absent_program_is_a_problem(doctor):
    assert says(doctor("absent"), "PROBLEM", "file", "no program 'absent'")


@pytest.mark.parametrize("flags, subject", [
    (["-static", "-Wl,--defsym=ibv_get_device_list=main"], "static"),
    (["-s", "-l:libibverbs.a", "-lnl-route-3", "-lnl-3"], "static verbs")])
def test_static_linking_is_a_problem(doctor, program, flags, subject):
    assert says(doctor(program(flags=flags)), "PROBLEM", subject)


def test_a_plugin_with_a_renamed_copy_of_libibverbs_will_use_weft(doctor, host):
    result = doctor(bundled_plugin(host.home))
    assert says(result, "ok", "verbs", "libibverbs-0a1b2c3d.so.1") and result.status == 0


def test_a_setuid_program_is_a_problem(doctor):
    mount = shutil.which("mount", path="/usr/bin:/bin")
    assert os.stat(mount).st_mode & 0o4000, "the test needs a setuid program"
    assert says(doctor(mount), "PROBLEM", "privileges", "setuid")
