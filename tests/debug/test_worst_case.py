"""--worst-case: a program that relies on luck fails, and a correct one passes."""

import re

import pytest

from harness.host import CmListener, TcpListener, succeeded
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


@pytest.mark.parametrize("server, client, listener", [
    ("ibv_rc_pingpong -g 1 -c -e -n 100", "{}", TcpListener(18515)),
    ("ibv_srq_pingpong -g 1 -n 200", "{}", TcpListener(18515)),
    ("ib_read_bw -F -n 200", "{}", TcpListener(18515)),
    ("ib_write_lat -F -n 100", "{}", TcpListener(18515)),
    ("ucx_perftest", "{} -t tag_bw -s 65536 -n 200 -w 10", TcpListener(13337)),
    ("rdma_server", None, CmListener(7471))], ids=lambda each: str(each).split()[0])
def test_stock_programs_pass(weft, host, server, client, listener):
    asking = (f"{server} {client}" if client else "rdma_client -s {}").format(host.ipv4)
    weft.pair(server.split(), asking.split(), listener, UCX, options=["--worst-case", "--seed", 1])
