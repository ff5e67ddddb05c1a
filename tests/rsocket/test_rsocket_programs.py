"""rdma-core's rsocket programs, and iperf3 through its librspreload."""

import json
import random
import re
import sysconfig
from dataclasses import dataclass

import pytest

from harness.host import CmListener, TcpListener

PORT = 7471
PRELOAD = {
    "LD_PRELOAD": f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/rsocket/librspreload.so"}
every_wire = pytest.mark.parametrize("wire", ["auto", "roce", "iwarp"])


@dataclass(frozen=True)
class UdpListener:
    port: int

    def exists(self, tables):
        return f":{self.port:04X} " in (tables / "udp").read_text()


@pytest.fixture
def far_host(wire, host, add_host):
    """Where the client runs: `auto` stands for the local link."""
    return host if wire == "auto" else add_host()


@pytest.fixture
def listener(wire):
    return TcpListener(PORT) if wire == "iwarp" else CmListener(PORT)


@pytest.fixture
def options(wire):
    return ["--wire", wire, "--check"]


@pytest.fixture
def pair(weft, far_host, listener, options):
    def run(server, client, env=None):
        return weft.pair(server, client, listener, env, client_host=far_host, options=options)
    return run


@every_wire
@pytest.mark.parametrize("program, mode", [
    ("rstream", "nonblocking"), ("rstream", "blocking"), ("rstream", "async"),
    ("riostream", "blocking")])
def test_verified_stream(pair, host, program, mode):
    # riostream verifies only when each turn is one transfer.
    command = [program, "-T", "v", "-T", mode, "-S", 300_001, "-C", 1, "-I", 8]
    for side in pair(command, [*command, "-s", host.ipv4]):
        assert re.search(r"^custom +292k +1 +8 ", side.out, re.MULTILINE)
        assert "fail" not in side.text


@every_wire
def test_rcopy(weft, host, far_host, listener, options):
    data = random.Random(1).randbytes(5_000_001)
    source, copy = far_host.home / "source", host.home / "copy"
    source.write_bytes(data)
    source.chmod(0o644)
    server = host.serve(weft.command(["rcopy", "-p", PORT], options), listener)
    weft.clean(far_host.run(weft.command(["rcopy", source, f"{host.ipv4}:{copy}", "-p", PORT],
                                         options)))
    assert copy.read_bytes() == data
    assert "weft:" not in server.stop().text


@pytest.mark.parametrize("wire, mtu", [("auto", 9000), ("roce", 1500)])
def test_udpong(weft, host, far_host, options):
    """`--require-traffic` shows that the datagrams left UDP for the queue pair."""
    command = ["udpong", "-p", PORT, "-T", "e", "-C", 100, "-S", 1000]
    host.serve(weft.command([*command, "-b", host.ipv4], options), UdpListener(PORT))
    # It asks again after 1 ms, so surplus answers can come when it has closed its socket.
    client = weft.run([*command, "-s", host.ipv4], own_mistake="dropped", place=far_host,
                      options=options)
    assert re.search(r"^custom +1000 +200 ", client.out, re.MULTILINE)


@every_wire
@pytest.mark.parametrize("extra", [[], ["--reverse", "--parallel", 2]], ids=["plain", "reverse"])
def test_iperf3(pair, host, extra):
    command = ["iperf3", "--json", "--port", PORT]
    _, client = pair([*command, "--server", "--one-off"],
                     [*command, "--client", host.ipv4, "--bytes", "32M", *extra], PRELOAD)
    report = json.loads(client.out)
    assert "error" not in report
    # The receiver stops counting when it hears that the test is over.
    assert report["end"]["sum_sent"]["bytes"] >= 32 << 20
    assert report["end"]["sum_received"]["bytes"] >= 16 << 20


def test_a_client_that_falls_back_to_tcp_is_caught(installation, host):
    host.serve(["iperf3", "--server", "--one-off"], TcpListener(5201))
    command = installation.run(["iperf3", "--client", host.ipv4, "--bytes", 1], "--require-traffic")
    result = host.run(command, PRELOAD)
    assert result.status == 65 and "iperf Done" in result.out
