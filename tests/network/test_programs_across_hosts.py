"""Stock programs, with server and client on different hosts."""

import re

import pytest

from harness.host import CmListener, TcpListener
from harness.perftest import assert_measured

EXCHANGE_PORT = 18515


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_rping(weft, host, other, family):
    command = ["rping", "-a", getattr(host, family), "-C", 10, "-S", 20_000, "-v", "-V"]
    for side in weft.pair([*command, "-s"], [*command, "-c"], CmListener(7174), client_host=other):
        assert side.out.count("ping data: rdma-ping-") == 10


@pytest.mark.parametrize("kind", ["rc", "uc", "ud"])
def test_pingpong(weft, host, other, kind):
    command = [f"ibv_{kind}_pingpong", "-g", 1, "-c", "-e", "-n", 200]
    for side in weft.pair(command, [*command, host.ipv4], TcpListener(EXCHANGE_PORT),
                          client_host=other):
        assert "200 iters in" in side.out
        assert "invalid data" not in side.text


def perftest(weft, host, other, command, listener):
    command = [*command, "-F", "-n", 200]
    _, client = weft.pair(command, [*command, host.ipv4], listener, client_host=other)
    assert_measured(client, 200)
    return client.out


@pytest.mark.parametrize("verb", ["send", "write", "read", "atomic"])
class TestPerftest:
    @pytest.mark.parametrize("measure", ["lat", "bw"])
    def test_connected_by_hand(self, weft, host, other, verb, measure):
        perftest(weft, host, other, [f"ib_{verb}_{measure}"], TcpListener(EXCHANGE_PORT))

    def test_connected_by_rdma_cm(self, weft, host, other, verb):
        perftest(weft, host, other, [f"ib_{verb}_bw", "-R"], CmListener(EXCHANGE_PORT))


@pytest.mark.parametrize("mtu, path_mtu", [(1500, 1024), (9000, 4096)])
def test_the_path_mtu_follows_the_interface(weft, host, other, path_mtu):
    assert re.search(rf"active_mtu:\s+{path_mtu} ", weft.run(["ibv_devinfo"], traffic=False).out)
    out = perftest(weft, host, other, ["ib_write_bw", "-R"], CmListener(EXCHANGE_PORT))
    assert re.search(rf"Mtu +: {path_mtu}\[B\]", out)


def test_udaddy(weft, host, other):
    for side in weft.pair(["udaddy"], ["udaddy", "-s", host.ipv4], CmListener(7174, "udp"),
                          client_host=other):
        assert "data transfers complete" in side.out


def test_mckey_reaches_members_on_both_hosts(weft, host, other):
    def mckey(place, *role):
        command = ["stdbuf", "-oL", "mckey", "-m", "239.1.2.3", "-b", place.ipv4, *role]
        return place.start(weft.command(command))

    receivers = [mckey(place) for place in (host, host, other)]
    for receiver in receivers:
        receiver.await_output("joined dgid")
    for side in (mckey(other, "-s"), *receivers):
        assert "data transfers complete" in weft.clean(side.finish()).out


def test_a_reject_and_a_missing_receive_reach_the_client(weft, installation, host, other):
    def refusals(role):
        return weft.command([installation.helper("refusals"), role, host.ipv4, 7471])

    server = host.serve(refusals("server"), CmListener(7471))
    assert other.run(refusals("client")).out.splitlines() == [
        "rejected with reason 28: not today", "hasty: RNR retry counter exceeded",
        "patient: success"]
    assert server.finish().out == "received 10000\n"
