"""ibverbs-utils, perftest and qperf."""

import re

import pytest

from harness.host import CmListener, TcpListener
from harness.perftest import assert_measured

EXCHANGE_PORT = 18515
INFINIBAND = ["--link", "infiniband"]


@pytest.mark.parametrize("link, layer", [("ethernet", "Ethernet"), ("infiniband", "InfiniBand")])
def test_devinfo_describes_an_active_port(weft, link, layer):
    out = weft.run(["ibv_devinfo", "-v"], options=["--link", link], traffic=False).out
    assert re.search(r"hca_id:\s+weft0", out)
    assert re.search(r"state:\s+PORT_ACTIVE", out)
    assert re.search(rf"link_layer:\s+{layer}", out)


def test_devinfo_lists_the_hosts_address_as_a_roce_v2_gid(weft, host):
    assert f"::ffff:{host.ipv4}, RoCE v2" in weft.run(["ibv_devinfo", "-v"], traffic=False).out


def pingpong(weft, host, command, **how):
    for side in weft.pair(command, [*command, host.ipv4], TcpListener(EXCHANGE_PORT), **how):
        assert "1000 iters in" in side.out
        assert "invalid data" not in side.text


@pytest.mark.parametrize("wait", [[], ["-e"]], ids=["polling", "events"])
@pytest.mark.parametrize("kind", ["rc", "uc", "ud", "srq"])
def test_pingpong(weft, host, kind, wait):
    pingpong(weft, host, [f"ibv_{kind}_pingpong", "-g", 1, "-c", *wait])


def test_pingpong_needs_no_gid_on_an_infiniband_link(weft, host):
    pingpong(weft, host, ["ibv_rc_pingpong", "-c"], options=INFINIBAND)


def test_xsrq_pingpong(weft, host):
    command = ["ibv_xsrq_pingpong", "-g", 1]
    for side in weft.pair(command, [*command, host.ipv4], TcpListener(EXCHANGE_PORT)):
        assert "success" in side.out


def perftest(weft, host, command, listener, **how):
    command = [*command, "-F", "-n", 1000]
    _, client = weft.pair(command, [*command, host.ipv4], listener, **how)
    assert_measured(client, 1000)
    return client.out


@pytest.mark.parametrize("measure", ["lat", "bw"])
@pytest.mark.parametrize("verb", ["send", "write", "read", "atomic"])
class TestPerftest:
    def test_connected_by_hand(self, weft, host, verb, measure):
        perftest(weft, host, [f"ib_{verb}_{measure}"], TcpListener(EXCHANGE_PORT))

    def test_connected_by_rdma_cm(self, weft, host, verb, measure):
        perftest(weft, host, [f"ib_{verb}_{measure}", "-R"], CmListener(EXCHANGE_PORT))


@pytest.mark.parametrize("program", ["ib_write_lat", "ib_read_bw"])
def test_perftest_through_the_rings_alone(weft, host, program):
    perftest(weft, host, [program], TcpListener(EXCHANGE_PORT), options=["--rings-only"])


def test_perftest_uses_the_extended_api_on_a_part_id_it_knows(weft, host):
    out = perftest(weft, host, ["ib_send_lat"], TcpListener(EXCHANGE_PORT),
                   options=["--part-id", "4119"])
    assert re.search(r"ibv_wr\* API +: ON", out)


@pytest.mark.parametrize("test", [
    "rc_lat", "rc_bw", "rc_bi_bw", "rc_rdma_read_lat", "rc_rdma_read_bw", "rc_rdma_write_lat",
    "rc_rdma_write_poll_lat", "rc_rdma_write_bw", "rc_compare_swap_mr", "rc_fetch_add_mr",
    "ver_rc_compare_swap", "ver_rc_fetch_add"])
def test_qperf(weft, host, test):
    server = host.serve(weft.command(["qperf"], INFINIBAND, traffic=False), TcpListener(19765))
    # qperf frees its protection domain before its region, and ignores the error.
    mistake = "a protection domain cannot be destroyed while it is in use"
    out = weft.run(["qperf", host.ipv4, "--time", 1, test], own_mistake=mistake,
                   options=INFINIBAND).out
    figure = re.search(rf"{test}:\n +(?:latency|bw|msg_rate) += +([\d.]+)", out)
    assert figure and float(figure[1]) > 0
    assert all(mistake in line for line in re.findall("weft: .*", server.stop().text))
