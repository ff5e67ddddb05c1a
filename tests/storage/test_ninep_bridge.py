"""9P through a pair of bridges: diod's tools against diod, then messages made by hand."""

import random
import select
import socket
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from harness import diod
from harness.bridges import WIRES, BridgePair
from harness.host import succeeded
from harness.installation import open_to_all
from harness.loss import counting, dropping
from harness.sockets import Sockets, assert_ends, receive

MIB = 1 << 20
# diodcat's msize is 64 KiB, and it leaves 24 bytes of that for the header of a read.
LARGEST_READ = 65536 - 24
SIZES = [0, 1, 53, 54, LARGEST_READ - 1, LARGEST_READ, LARGEST_READ + 1, 256 * MIB]
NAMES = {f"entry-{number:05}" for number in range(10_000)}
TVERSION, TFLUSH, TREAD, TWRITE = 100, 108, 116, 118
every_wire = pytest.mark.parametrize("wire", WIRES)


@pytest.fixture(scope="module")
def export():
    with tempfile.TemporaryDirectory(prefix="weft-9p-", dir="/tmp") as name:
        folder = Path(name)
        block = random.Random(1).randbytes(MIB)
        for size in SIZES:
            with (folder / str(size)).open("wb") as file:
                for number, start in enumerate(range(0, size, MIB)):
                    file.write((block[number:] + block[:number])[:size - start])
        (folder / "many").mkdir()
        for entry in NAMES:
            (folder / "many" / entry).touch()
        open_to_all(folder)
        yield folder


@every_wire
def test_diods_tools_read_files_and_a_large_directory(installation, network, host, export, wire):
    diod.name_host(network, host)
    host.serve(diod.server(export), diod.LISTENER)
    pair = BridgePair(installation, host, "9p", wire, diod.PORT)
    where = f"-s 127.0.0.1:{pair.port} -a {export}"
    readers = [host.start(["bash", "-o", "pipefail", "-c",
                           f"diodcat {where} {size} | cmp - {export}/{size}"]) for size in SIZES]
    listed = succeeded(host.run(["diodls", *where.split(), "many"])).out.split()
    assert sorted(name for name in listed if name not in (".", "..")) == sorted(NAMES)
    for reader in readers:
        succeeded(reader.finish())
    pair.await_idle()
    assert pair.stop() == ""


def message(kind, tag, body=b""):
    return struct.pack("<IBH", 7 + len(body), kind, tag) + body


def version(kind, msize):
    return message(kind, 0xFFFF, struct.pack("<IH", msize, 8) + b"9P2000.L")


def carry(sender, receiver, data):
    with ThreadPoolExecutor(1) as thread:
        arrived = thread.submit(receive, receiver, len(data))
        sender.sendall(data)
        assert arrived.result() == data


class Script:
    """The test is both the client and the server."""

    def __init__(self, pair, sockets):
        self.pair = pair
        self._sockets = sockets
        self._listener = sockets.listen(diod.PORT)

    def connect(self):
        return self._sockets.connect(self.pair.port), self.accept()

    def accept(self):
        return self._sockets.accept(self._listener)

    def session(self, msize=8192):
        client, server = self.connect()
        carry(client, server, version(TVERSION, msize))
        carry(server, client, version(TVERSION + 1, msize))
        return client, server


@pytest.fixture
def script(installation, host):
    with closing(Sockets(host)) as sockets:
        yield lambda wire="local", options=(): Script(
            BridgePair(installation, host, "9p", wire, diod.PORT, options=options), sockets)


@every_wire
def test_msize_is_lowered_to_1_mib_and_messages_may_fill_it(script, wire):
    bridges = script(wire, ["--check"])
    client, server = bridges.connect()
    client.sendall(version(TVERSION, 16 * MIB))
    assert receive(server, 21) == version(TVERSION, MIB)
    carry(server, client, version(TVERSION + 1, MIB))
    body = random.Random(2).randbytes(MIB - 7)
    carry(client, server, b"".join(message(TWRITE, tag, body) for tag in range(12)))
    carry(server, client, b"".join(message(TWRITE + 1, tag, body) for tag in range(12)))
    client.close()
    assert_ends(server)
    assert bridges.pair.stop() == ""


@every_wire
def test_requests_beyond_32_wait_for_replies(script, wire):
    client, server = script(wire).session()
    requests = [message(TREAD, tag, b"request") for tag in range(500)]
    client.sendall(b"".join(requests))
    assert receive(server, 32 * 14) == b"".join(requests[:32])
    assert not select.select([server], [], [], 0.1)[0]
    for tag in range(500):
        server.sendall(message(TREAD + 1, tag))
        assert receive(client, 7) == message(TREAD + 1, tag)
        if tag + 32 < 500:
            assert receive(server, 14) == requests[tag + 32]


def test_only_a_client_that_waits_asks_whether_its_server_has_vanished(installation, network, host,
                                                                       add_host):
    other = add_host()
    pair = BridgePair(installation, host, "9p", "roce", diod.PORT, client_host=other)
    with closing(Sockets(host)) as here, closing(Sockets(other)) as there:
        listener = here.listen(diod.PORT)
        client, server = there.connect(pair.port), here.accept(listener)
        carry(client, server, version(TVERSION, 8192))
        carry(server, client, version(TVERSION + 1, 8192))
        # The server's probe is lost again and again. A WRITE has opcode 10.
        with dropping(network, [other]), counting(network, host, "@th,64,8 10") as clients_probes:
            assert not select.select([client, server], [], [], 1.5)[0]
            assert clients_probes() == 0
        carry(client, server, message(TREAD, 1))
        network.act("partition", host.ipv4)
        assert_ends(client)
    pair.near.await_output("retry counter exceeded")


def test_a_flushed_request_gives_its_place_back(script):
    client, server = script().session()
    for _ in range(40):
        carry(client, server, message(TREAD, 1) + message(TFLUSH, 2, struct.pack("<H", 1)))
        carry(server, client, message(TFLUSH + 1, 2))


def test_a_client_that_has_finished_sending_gets_its_reply(script):
    client, server = script().session()
    carry(client, server, message(TREAD, 1))
    client.shutdown(socket.SHUT_WR)
    server.sendall(message(TREAD + 1, 1, b"data"))
    assert receive(client) == message(TREAD + 1, 1, b"data")


def test_a_malformed_message_ends_only_its_own_connection(script, installation, host):
    bridges = script()
    near, far = bridges.pair.near, bridges.pair.far
    bystander, its_server = bridges.session()
    for bridge, data, named in [
            (near, struct.pack("<IBH", 6, TREAD, 1), "shorter than its header"),
            (near, struct.pack("<IBH", 8193, TWRITE, 1), "longer than msize"),
            (near, message(TREAD + 1, 1), "the client sent a reply"),
            (near, message(TREAD, 1) * 2, "a tag that is in use"),
            (far, message(TREAD + 1, 9), "a tag that no request has"),
            (far, struct.pack("<IBH", 0xFFFF_FFFF, TREAD + 1, 1), "longer than msize")]:
        client, server = bridges.session()
        (client if bridge is near else server).sendall(data)
        bridge.await_output(named)
        assert_ends(client)

    client, server = bridges.connect()
    client.sendall(b"GET / HTTP/1.0\r\n\r\n")
    near.await_output("the first message is not Tversion")
    assert_ends(client)
    assert_ends(server)

    client, server = bridges.session()
    client.sendall(message(TREAD, 1, b"cut short")[:-1])
    client.close()
    near.await_output("ended within a message")

    # rping's first SEND is 16 bytes that mean nothing in 9P.
    host.start(installation.run(["rping", "-c", "-a", host.ipv4, "-p", 7002], "--wire", "local"))
    assert_ends(bridges.accept())
    far.await_condition(lambda: far.so_far().err.count("9P") == 3, "a line about rping")

    carry(bystander, its_server, message(TREAD, 1))
    carry(its_server, bystander, message(TREAD + 1, 1))
