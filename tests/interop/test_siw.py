"""Stock programs and the suite's own, with Weft on one side and Linux's siw on the other."""

import re

import pytest

from harness.host import CmListener, succeeded
from harness.perftest import assert_measured

DRIVERS = ["siw"]
PORT = 7471


@pytest.fixture(params=["crc-off", "crc-on"])
def crc(request, ours):
    ours.options += ["--mpa-crc"] * (request.param == "crc-on")


def test_rping(sides, crc):
    command = ["rping", "-a", sides.server.address, "-C", 10, "-S", 60_001, "-v", "-V"]
    for side in sides.pair([*command, "-s"], [*command, "-c"], CmListener(7174)):
        assert side.out.count("ping data: rdma-ping-") == 10


def test_rping_over_ipv6(sides):
    command = ["rping", "-a", sides.server.address6, "-p", 7175, "-C", 3, "-v", "-V"]
    for side in sides.pair([*command, "-s"], [*command, "-c"], CmListener(7175)):
        assert side.out.count("ping data: rdma-ping-") == 3


@pytest.mark.parametrize("mpa", ["1", "2"])
def test_a_start_that_is_not_peer_to_peer(ours, linux, mpa):
    ours.options += ["--mpa", mpa]
    where = ["-s", linux.address, "-p", PORT + int(mpa)]
    server = linux.serve(["rdma_server", *where], CmListener(PORT + int(mpa)))
    for side in (ours.start(["rdma_client", *where]), server):
        assert ": end 0" in succeeded(side.finish()).out


def test_ucmatose(sides, crc):
    command = ["ucmatose", "-c", 4]
    for side in sides.pair(command, [*command, "-s", sides.server.address], CmListener(PORT)):
        assert "data transfers complete" in side.out
        assert "return status 0" in side.out


def test_rdma_server_and_client(sides, crc):
    where = ["-s", sides.server.address, "-p", PORT]
    for side in sides.pair(["rdma_server", *where], ["rdma_client", *where], CmListener(PORT)):
        assert ": end 0" in side.out


@pytest.mark.parametrize("measure", ["lat", "bw"])
@pytest.mark.parametrize("verb", ["send", "write", "read"])
def test_perftest(sides, crc, verb, measure):
    command = [f"ib_{verb}_{measure}", "-R", "-F", "-n", 50]
    if verb == "read":
        command += ["--outs", 16]  # each side adopts the other's depth, and siw's default is 128
    _, client = sides.pair(command, [*command, sides.server.address], CmListener(18515))
    assert_measured(client, 50)


def test_a_reject_with_private_data_and_a_terminate(sides, crc, linux, installation):
    succeeded(linux.start(["dmesg", "--clear"]).finish())
    commands = [[installation.helper("refusals"), role, sides.server.address, PORT]
                for role in ("server", "client")]
    server, client = sides.pair(*commands, CmListener(PORT), explained=True)
    assert re.fullmatch(r"rejected with reason -\d+: not today\nterminated\n", client.out)
    if sides.server is linux:
        assert "the peer sent Terminate 1/2/2" in client.text
    else:
        assert "the peer gets Terminate 1/2/2" in server.text
        # siw reads the layer and the type the other way round.
        log = succeeded(linux.start(["dmesg"]).finish()).out
        assert "got TERMINATE. layer 2, type 1, code 2" in log
