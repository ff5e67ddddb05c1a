"""--worst-case: a program that relies on luck fails, and a correct one passes."""

import re

import pytest

from harness.host import succeeded
from harness.middleware import UCX

RACES = ["read_overtaken", "told_by_another_connection", "cleared_under_a_write",
         "one_buffer_for_all_sends", "opcode_of_a_failed_completion"]


@pytest.mark.parametrize("scenario", RACES)
def test_a_race_is_lost_and_the_seed_is_named(twins, scenario):
    result = twins.run(scenario, "--worst-case")
    assert result.status == 1
    assert re.search(r"--seed \d+ repeats the choices of this run", result.err)


@pytest.mark.parametrize("wire", ["local", "roce", "iwarp"])
def test_the_twins_pass(twins, wire):
    for seed, scenario in enumerate(RACES):
        options = ["--worst-case", "--check", "--seed", seed, "--wire", wire]
        assert succeeded(twins.run(f"{scenario} fixed", *options)).err == ""


@pytest.mark.parametrize("wire", ["local", "roce", "iwarp"])
def test_an_event_does_not_overtake_a_completion(twins, wire):
    succeeded(twins.run("completion_before_a_disconnection", "--worst-case", "--wire", wire))


def test_stock_programs_pass(weft, stock_pair):
    weft.pair(*stock_pair, UCX, options=["--worst-case", "--seed", 1])
