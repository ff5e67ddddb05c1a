"""An RDMA server cannot see a TCP client's port, so the bridge has to look at it."""

from contextlib import closing

import pytest
from rpc_peer import call, record

from harness.bridges import WIRES, start_bridge, stop_bridge
from harness.sockets import Sockets, assert_ends, receive

PORT = 7001


@pytest.mark.parametrize("wire", WIRES)
def test_only_privileged_clients_reach_a_server_that_is_no_bridge(installation, host, wire):
    address = f"{host.ipv4}:7002"
    server = host.start(
        installation.run([installation.helper("rpc_server"), address], "--wire", wire))
    server.await_output("listening")

    def start(*options):
        return start_bridge(installation, host, "nfs", f"tcp://127.0.0.1:{PORT}",
                            f"rdma://{address}", ["--wire", wire, *options])

    def ask(xid, port):
        client = sockets.connect(PORT, source=("127.0.0.1", port))
        client.sendall(record(call(xid)))
        return client

    with closing(Sockets(host)) as sockets:
        bridge = start()
        assert_ends(ask(1, 1024))
        assert receive(ask(2, 1023), 8)[4:] == call(2)[:4]
        [line] = stop_bridge(bridge).splitlines()
        assert "client 127.0.0.1:1024" in line and "--any-port" in line

        bridge = start("--any-port")
        assert receive(ask(3, 1025), 8)[4:] == call(3)[:4]
        assert stop_bridge(bridge) == ""
    assert server.so_far().out == "listening\ncall 2\ncall 3\n"
