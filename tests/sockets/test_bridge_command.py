"""What all kinds of `weft bridge` share."""

import time
from contextlib import closing
from pathlib import Path

import pytest

from harness.bridges import WIRES, BridgePair, start_bridge, stop_bridge
from harness.sockets import Sockets, receive

TCP, RDMA = "tcp://127.0.0.1:7001", "rdma://127.0.0.1:7002"


def test_bad_usage_is_named(installation, host):
    for words, named in [
            (["ftp", "--listen", TCP, "--to", RDMA], "no bridge for 'ftp'"),
            (["sdp", "--listen", TCP], "needs --to"),
            (["sdp", "--to", TCP], "needs --listen"),
            (["sdp", "--listen", TCP, "--to", TCP], "the other rdma://"),
            (["sdp", "--listen", "127.0.0.1:1", "--to", RDMA], "must begin with tcp://"),
            (["sdp", "--listen", "tcp://127.0.0.1", "--to", RDMA], "needs a port"),
            (["sdp", "--listen", "tcp://127.0.0.1:65536", "--to", RDMA], "port"),
            (["sdp", "--listen", TCP, "--to", "rdma://0.0.0.0:1"], "wildcard"),
            (["sdp", "--listen", TCP, "--to", "rdma://[::ffff:0.0.0.0]:1"], "wildcard"),
            (["sdp", "--listen", TCP, "--to", RDMA, "--source", "127.0.0.1:7"], "without a port"),
            (["sdp", "--listen", TCP, "--to", RDMA, "--source", "::1"], "both IPv4"),
            (["sdp", "--listen", TCP, "--to", RDMA, "--any-port"], "for the nfs bridge"),
            (["nfs", "--listen", RDMA, "--to", TCP, "--any-port"], "listens on tcp://"),
            (["sdp", "--listen", TCP, "--to", RDMA, "--max-clients", "0"], "--max-clients")]:
        result = host.run([installation.weft, "bridge", *words])
        assert result.status == 2 and named in result.err, result


@pytest.mark.parametrize("listen, to", [(TCP, RDMA), (RDMA, TCP)])
def test_an_address_in_use_is_named(installation, host, listen, to):
    first = start_bridge(installation, host, "sdp", listen, to)
    second = host.run([installation.weft, "bridge", "sdp", "--listen", listen, "--to", to])
    assert second.status == 1 and f"cannot listen on {listen}" in second.err
    assert stop_bridge(first) == ""


def test_a_kind_may_have_default_ports(installation, host):
    bridge = start_bridge(installation, host, "9p", "rdma://127.0.0.1", "tcp://127.0.0.1")
    assert bridge.so_far().out == "Listening on rdma://127.0.0.1:5640 for tcp://127.0.0.1:564\n"


def activity(process):
    """Changes whenever the main thread wakes or uses CPU."""
    task = Path(f"/proc/{process.pid}/task/{process.pid}")
    times = (task / "stat").read_text().split()[13:15]
    return times, [line for line in (task / "status").read_text().splitlines() if "ctxt" in line]


@pytest.mark.parametrize("wire", WIRES)
def test_an_idle_bridge_sleeps(installation, host, wire):
    pair = BridgePair(installation, host, "sdp", wire, 8000)
    with closing(Sockets(host)) as sockets:
        listener = sockets.listen(8000)
        sockets.connect(pair.port).sendall(b"?")
        assert receive(sockets.accept(listener), 1) == b"?"

        def both_sleep():
            before = [activity(bridge) for bridge in (pair.near, pair.far)]
            time.sleep(0.3)
            return before == [activity(bridge) for bridge in (pair.near, pair.far)]

        pair.near.await_condition(both_sleep, "the bridges asleep")
