"""A call that comes again reaches the server from the same port, where its reply is cached."""

import struct
from contextlib import closing

import pytest
from rpc_peer import call, record, reply

from harness.bridges import WIRES, BridgePair
from harness.host import succeeded
from harness.sockets import Sockets, assert_ends, receive, reset

SERVER_PORT = 7000
CLIENT = ("127.0.0.1", 700)
# On RoCE it takes seconds to notice a death.
where_deaths_show = pytest.mark.parametrize("wire", ["local", "iwarp"])


def expect(link, message):
    assert receive(link, len(record(message))) == record(message)


class Script:
    """The test is the server and every TCP client."""

    def __init__(self, installation, host, wire):
        self._installation = installation
        self._host = host
        self._wire = wire
        self.sockets = Sockets(host)
        self._listener = self.sockets.listen(SERVER_PORT)
        self.pair = BridgePair(installation, host, "nfs", wire, SERVER_PORT)

    def ask(self, xid, source=None):
        client = self.sockets.connect(self.pair.port, source=source)
        client.sendall(record(call(xid)))
        return client

    def ask_on_rdma(self, xid):
        """As a client that is no bridge, and so does not say who it is."""
        words = (xid, 1, 1, 0, 0, 0, 0, *struct.unpack(">10I", call(xid)))
        return self._host.start(self._installation.run(
            [self._installation.helper("send_words"), self.pair.rdma_url.removeprefix("rdma://"),
             *(f"{word:x}" for word in words)], "--wire", self._wire))

    def accept(self):
        return self.sockets.accept_from(self._listener)

    def take(self, xid):
        server, origin = self.accept()
        expect(server, call(xid))
        return server, origin

    def close(self):
        self.sockets.close()


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param


@pytest.fixture
def script(installation, host, wire):
    with closing(Script(installation, host, wire)) as result:
        yield result


def test_when_the_servers_connection_breaks(script):
    client = script.ask(1)
    server, origin = script.take(1)
    for _ in range(2):
        server.close()
        server, again = script.take(1)
        assert again == origin
    server.sendall(record(reply(1)))
    expect(client, reply(1))


@where_deaths_show
def test_when_the_far_bridge_dies(script):
    script.ask(1)
    _, origin = script.take(1)
    script.pair.far.stop()
    script.pair.start_far()
    assert script.take(1)[1] == origin


@where_deaths_show
def test_when_the_near_bridge_dies_and_its_client_keeps_its_port(script):
    client = script.ask(1, CLIENT)
    server, origin = script.take(1)
    server.sendall(record(reply(1)))
    expect(client, reply(1))
    script.pair.near.stop()
    reset(client)
    assert_ends(server)
    script.pair.start_near()
    script.ask(1, CLIENT)
    assert script.take(1)[1] == origin


def test_a_retransmission_waits_until_the_server_has_answered_the_original(script):
    client = script.ask(1)
    server, origin = script.take(1)
    client.sendall(record(call(1)))
    # The new session begins on another port, and leaves it without a word.
    passing, _ = script.accept()
    assert_ends(passing)
    server.sendall(record(reply(1)))
    server, again = script.take(1)
    assert again == origin
    server.sendall(record(reply(1, b"same")))
    expect(client, reply(1, b"same"))
    assert script.pair.stop().count("reconnecting") == 1


def test_equal_calls_of_two_tcp_clients_are_two_calls(script):
    script.ask(1)
    _, first = script.take(1)
    script.ask(1)
    assert script.take(1)[1] != first


def test_an_rdma_client_with_two_connections_is_followed_by_its_calls(script):
    bystander = script.ask_on_rdma(1)
    first, first_origin = script.take(1)
    script.ask_on_rdma(2)
    second, second_origin = script.take(2)
    for server, xid in (first, 1), (second, 2):
        server.sendall(record(reply(xid)))
        assert_ends(server)
    succeeded(bystander.finish())

    resending = script.ask_on_rdma(2)
    passing, origin = script.accept()
    assert origin == first_origin
    assert_ends(passing)
    server, origin = script.take(2)
    assert origin == second_origin
    server.sendall(record(reply(2)))
    assert succeeded(resending.finish()).out.replace(" ", "").endswith(reply(2).hex())
    script.pair.stop()
