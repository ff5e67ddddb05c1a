"""rdmacm-utils and fio's rdma engine."""

import json
import re

import pytest

from harness.host import CmListener

PORT = 7174


def rping(role, address):
    return ["rping", role, "-a", address, "-p", PORT, "-C", 10, "-v", "-V"]


@pytest.mark.parametrize("address", ["127.0.0.1", "{0.ipv4}", "{0.ipv6}"])
def test_rping(weft, host, address):
    address = address.format(host)
    for side in weft.pair(rping("-s", address), rping("-c", address), CmListener(PORT)):
        assert side.out.count("ping data: rdma-ping-") == 10


def test_two_fabrics_use_one_port_at_once(weft, host):
    sizes = {"left": 40, "right": 60}

    def command(role, fabric):
        return weft.command([*rping(role, host.ipv4), "-S", sizes[fabric]], ["--fabric", fabric])

    servers = {fabric: host.serve(command("-s", fabric), CmListener(PORT, fabric=fabric))
               for fabric in sizes}
    stranger = host.run(weft.command(rping("-c", host.ipv4)))
    assert stranger.status != 0 and "RDMA_CM_EVENT_REJECTED" in stranger.text

    clients = [host.start(command("-c", fabric)) for fabric in sizes]
    for client in clients:
        weft.clean(client.finish())
    for fabric, server in servers.items():
        pings = re.findall(r"ping data: (.*)", weft.clean(server.finish()).out)
        assert [len(ping) + 1 for ping in pings] == [sizes[fabric]] * 10


@pytest.mark.parametrize("extra", [[], ["-c", 8, "-m"]], ids=["plain", "migrating"])
def test_ucmatose(weft, host, extra):
    command = ["ucmatose", *extra]
    for side in weft.pair(command, [*command, "-s", host.ipv4], CmListener(7471)):
        assert "data transfers complete" in side.out
        assert "return status 0" in side.out


def test_udaddy(weft, host):
    for side in weft.pair(["udaddy"], ["udaddy", "-s", host.ipv4], CmListener(7174, "udp")):
        assert "data transfers complete" in side.out
        assert "return status 0" in side.out


def test_rdma_server_and_client(weft, host):
    server, client = weft.pair(["rdma_server"], ["rdma_client", "-s", host.ipv4], CmListener(7471))
    assert "rdma_server: end 0" in server.out
    assert "rdma_client: end 0" in client.out


@pytest.mark.parametrize("far", [False, True], ids=["local", "roce"])
def test_rdma_xserver_and_client_over_xrc(weft, host, add_host, far):
    for side in weft.pair(["rdma_xserver", "-c", "x"], ["rdma_xclient", "-c", "x", "-s", host.ipv4],
                          CmListener(7471, "ib"), client_host=add_host() if far else host,
                          options=["--check"]):
        assert ": end 0" in side.out


def test_mckey(weft, host):
    command = ["stdbuf", "-oL", "mckey", "-m", "239.1.2.3", "-b", host.ipv4]
    receiver = host.start(weft.command(command))
    receiver.await_output("joined dgid")
    sender = weft.run([*command, "-s"])
    for side in (sender, weft.clean(receiver.finish())):
        assert "data transfers complete" in side.out
        assert "return status 0" in side.out


def test_cmtime(weft, host):
    """It only connects and disconnects, and its server never ends."""
    server = host.serve(weft.command(["cmtime"], traffic=False), CmListener(7471))
    client = weft.run(["cmtime", "-s", host.ipv4, "-c", 100], traffic=False)
    for step in ("resolve addr", "create qp", "connect", "disconnect"):
        assert re.search(rf"^{step} *: +[\d.]+", client.out, re.MULTILINE)
    assert not re.search("weft:|error|fail", client.text + server.stop().text)


# fio's send mode allows no RNR retry and races its own receives, so it fails on rxe too.
@pytest.mark.parametrize("verb", ["write", "read"])
def test_fio(weft, host, verb):
    job = ["fio", "--output-format=json", "--name=rdma", "--ioengine=rdma", f"--port={PORT}",
           "--bs=64k", "--size=16m", "--iodepth=4"]
    _, client = weft.pair(
        [*job, "--rw=read"], [*job, "--rw=write", f"--hostname={host.ipv4}", f"--verb={verb}"],
        CmListener(PORT),
        # fio destroys its CQ before its QP, and ignores the error.
        own_mistake="cannot be destroyed while it is in use")
    (report,) = json.loads(client.out[client.out.index("{"):])["jobs"]
    assert report["error"] == 0
    assert report["write"]["io_bytes"] == 16 << 20
