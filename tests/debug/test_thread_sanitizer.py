"""A program's ThreadSanitizer learns the orderings that verbs promise, and no others."""

import re

import pytest

from harness.host import succeeded


@pytest.fixture(params=["gcc", "clang"])
def compiler(request):
    return request.param


@pytest.fixture(params=["auto", "roce", "iwarp"])
def play(request, installation, host, compiler):
    def run(scenario):
        # The sanitizer cannot start where the kernel places mappings more widely than it expects.
        command = ["setarch", "-R", installation.helper(f"threads_{compiler}"), scenario]
        return host.run(installation.run(command, "--wire", request.param),
                        {"TSAN_OPTIONS": "atexit_sleep_ms=0 symbolize=0"})
    return run


def test_a_correct_program_gets_no_report(play):
    for scenario in ("sleeping", "completion", "message", "own-event", "connection"):
        assert succeeded(play(scenario)).text.strip() == "done"


def test_a_race_between_threads_that_use_verbs_gets_one(play):
    for scenario in ("race-beside-traffic", "race-beside-control"):
        result = play(scenario)
        assert "done" in result.out
        assert re.findall("WARNING: ThreadSanitizer: ([a-z ]+) ", result.text) == ["data race"]
        assert "Location is global" in result.text
