"""The tools of the newest rdma-core."""

import random
import re

import pytest

from harness.host import CmListener, TcpListener


@pytest.fixture
def pair(weft, other, current):
    def run(server, client, listener, **how):
        return weft.pair([current / "bin" / server[0], *server[1:]],
                         [current / "bin" / client[0], *client[1:]], listener, client_host=other,
                         **how)
    return run


def test_device_information(weft, current):
    assert re.search(r"hca_id:\s+weft0.*PORT_ACTIVE",
                     weft.run([current / "bin/ibv_devinfo", "-v"], traffic=False).out, re.DOTALL)


@pytest.mark.parametrize("kind", ["rc", "uc", "ud", "srq"])
def test_pingpong(pair, host, kind):
    command = [f"ibv_{kind}_pingpong", "-g", 1, "-c", "-e", "-n", 200]
    for side in pair(command, [*command, host.ipv4], TcpListener(18515)):
        assert "200 iters in" in side.out
        assert "invalid data" not in side.text


def test_xrc_pingpong(pair, host):
    command = ["ibv_xsrq_pingpong", "-g", 1]
    for side in pair(command, [*command, host.ipv4], TcpListener(18515)):
        assert "success" in side.out


def test_rping(pair, host):
    command = ["rping", "-a", host.ipv4, "-C", 10, "-S", 20_000, "-v", "-V"]
    for side in pair([*command, "-s"], [*command, "-c"], CmListener(7174)):
        assert side.out.count("ping data: rdma-ping-") == 10


@pytest.mark.parametrize("program, listener", [
    ("ucmatose", CmListener(7471)), ("udaddy", CmListener(7174, "udp"))])
def test_connection_examples(pair, host, program, listener):
    for side in pair([program], [program, "-s", host.ipv4], listener):
        assert "data transfers complete" in side.out


@pytest.mark.parametrize("kind, space", [("r", "tcp"), ("x", "ib")])
def test_rdma_xserver(pair, host, kind, space):
    for side in pair(["rdma_xserver", "-c", kind], ["rdma_xclient", "-c", kind, "-s", host.ipv4],
                     CmListener(7471, space)):
        assert ": end 0" in side.out


@pytest.mark.parametrize("program", ["rstream", "riostream"])
def test_rsocket_streams(pair, host, program):
    command = [program, "-T", "verify", "-S", 70_000, "-C", 20, "-I", 5]
    for side in pair(command, [*command, "-s", host.ipv4], CmListener(7471)):
        assert re.search(r"^custom +68k +20 +5 ", side.out, re.MULTILINE)
        assert "verification failed" not in side.text


def test_rcopy(weft, host, other, current):
    contents = random.Random(1).randbytes(3_000_001)
    (other.home / "original").write_bytes(contents)
    (other.home / "original").chmod(0o644)
    server = host.serve(weft.command(["stdbuf", "-oL", current / "bin/rcopy"]), CmListener(7427))
    weft.run([current / "bin/rcopy", "original", f"{host.ipv4}:copy"], place=other)
    server.await_output("done")
    assert (host.home / "copy").read_bytes() == contents
