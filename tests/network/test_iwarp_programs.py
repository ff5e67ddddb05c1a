"""Stock programs over iWARP, with server and client on different hosts."""

import re

import pytest

from harness.host import TcpListener
from harness.perftest import assert_measured

IWARP = ["--wire", "iwarp"]


@pytest.fixture
def pair(weft, other):
    def run(server, client, port, options=(), **how):
        return weft.pair(server, client, TcpListener(port), client_host=other,
                         options=[*IWARP, *options], **how)
    return run


@pytest.mark.parametrize("family, options", [
    ("ipv4", []), ("ipv6", []), ("ipv4", ["--mpa", "1"]), ("ipv4", ["--mpa", "2", "--mpa-crc"])])
def test_rping(pair, host, family, options):
    command = ["rping", "-a", getattr(host, family), "-C", 10, "-S", 60_000, "-v", "-V"]
    for side in pair([*command, "-s"], [*command, "-c"], 7174, options):
        assert side.out.count("ping data: rdma-ping-") == 10


@pytest.mark.parametrize("connections, mpa", [(1000, "p2p"), (1, "2")])
def test_ucmatose_whose_server_sends_first(pair, host, connections, mpa):
    command = ["prlimit", "--nofile=1024", "ucmatose", "-c", connections]
    for side in pair(command, [*command, "-s", host.ipv4], 7471, ["--mpa", mpa]):
        assert "data transfers complete" in side.out
        assert "return status 0" in side.out


@pytest.mark.parametrize("measure", ["lat", "bw"])
@pytest.mark.parametrize("verb", ["send", "write", "read", "atomic"])
def test_perftest(pair, host, verb, measure):
    command = [f"ib_{verb}_{measure}", "-R", "-F", "-n", 200]
    _, client = pair(command, [*command, host.ipv4], 18515)
    assert re.search(r"Transport type : IW", client.out)
    figure = assert_measured(client, 200)
    assert figure is None or figure > 0


def test_a_program_that_connects_by_hand_is_told_why_it_cannot(weft, host, other):
    command = weft.command(["ibv_rc_pingpong", "-g", 1], IWARP)
    server = host.serve(command, TcpListener(18515))
    assert other.run([*command, host.ipv4]).status != 0
    assert "only rdma_connect and rdma_accept" in server.finish().text


def test_libfabric_pingpong(pair, host):
    command = ["fi_pingpong", "-c", "-p", "verbs", "-e", "msg"]
    for side in pair(command, [*command, host.ipv4], 47592, env={"FI_PROVIDER": "verbs"}):
        for size in ("64", "1m"):
            assert re.search(rf"^{size} +10 +=10 ", side.out, re.MULTILINE)


def test_dapl_dtest(pair, host):
    registry = host.home / "dat.conf"
    registry.write_text('cma u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "nic0 0" ""\n')
    registry.chmod(0o644)
    command = ["dtest", "-P", "cma", "-b", 65536]
    for side in pair([*command, "-s"], [*command, "-h", host.ipv4], 15828,
                     env={"DAT_OVERRIDE": str(registry)}):
        assert "DAPL Test Complete. PASSED" in side.out
