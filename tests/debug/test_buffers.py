"""A posted buffer is the adapter's, in the eyes of ASan, valgrind and a debugger too."""

import re
import signal
from pathlib import Path

import pytest

from harness.host import succeeded

TOO_EARLY = ["receive_read_too_early", "read_target_used_too_early"]
SOURCE = Path(__file__).with_name("clients") / "buffers.cpp"


def is_guilty(line):
    return "the guilty line" in SOURCE.read_text().splitlines()[int(line) - 1]


@pytest.fixture
def sanitized(installation, host):
    def run(scenario, *options):
        # The sanitizer cannot start where the kernel places mappings more widely than it expects.
        command = ["setarch", "-R", installation.helper("twins_asan"), *scenario.split()]
        return host.run(installation.run(command, "--check", *options))
    return run


@pytest.mark.parametrize("wire", ["local", "roce"])
@pytest.mark.parametrize("scenario", TOO_EARLY)
def test_asan_stops_at_the_guilty_line(sanitized, scenario, wire):
    result = sanitized(scenario, "--wire", wire)
    assert is_guilty(re.search(r"use-after-poison.*?#0 .*?buffers.cpp:(\d+)", result.err, re.S)[1])
    assert succeeded(sanitized(f"{scenario} fixed", "--wire", wire)).err == ""


@pytest.mark.parametrize("wire", ["local", "roce", "iwarp"])
def test_asan_leaves_a_program_that_rightly_spins(sanitized, wire):
    assert succeeded(sanitized("spinning_on_what_a_write_brings", "--wire", wire)).err == ""


def test_asan_leaves_what_the_adapter_itself_writes(sanitized):
    assert succeeded(sanitized("write_with_immediate_into_its_receive")).err == ""


def test_a_free_is_found_under_asan_too(sanitized):
    assert "buffer-freed: free: IBV_WR_SEND" in sanitized("send_buffer_freed").err


@pytest.mark.parametrize("scenario", TOO_EARLY)
def test_valgrind_names_the_guilty_line(installation, twins, host, scenario):
    def run(*words):
        return host.run(installation.run(["valgrind", "-q", twins.program, *words], "--check"))

    errors = re.findall(r"Invalid (\w+) of size.*\n.*\((\S+):(\d+)\)", run(scenario).err)
    assert [(verb, file, is_guilty(line)) for verb, file, line in errors] == [
        ("read", SOURCE.name, True)]
    assert "==" not in succeeded(run(scenario, "fixed")).err


def test_trap_stops_at_the_first_finding(twins):
    result = twins.run("send_buffer_freed", "--trap")
    assert result.status == -signal.SIGTRAP and "buffer-freed" in result.err
    assert succeeded(twins.run("send_buffer_freed fixed", "--trap")).err == ""
