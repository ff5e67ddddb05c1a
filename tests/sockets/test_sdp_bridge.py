"""TCP services through a pair of SDP bridges."""

import filecmp
import os
import random
import select
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from harness.bridges import WIRES, BridgePair, start_bridge, stop_bridge
from harness.host import TcpListener, succeeded
from harness.sockets import Sockets, receive, reset

SERVER_PORT = 8000
MIB = 1 << 20
every_wire = pytest.mark.parametrize("wire", WIRES)


class Service:
    """A pair of bridges, with the test as both the client and the server."""

    def __init__(self, pair, sockets):
        self.pair = pair
        self.sockets = sockets
        self.listener = sockets.listen(SERVER_PORT)

    def connect(self):
        return self.sockets.connect(self.pair.port), self.sockets.accept(self.listener)

    def assert_works(self):
        client, server = self.connect()
        with client, server:
            client.sendall(b"still there?")
            assert receive(server, 12) == b"still there?"


@pytest.fixture
def serve(installation, host):
    with closing(Sockets(host)) as sockets:
        yield lambda wire="local", options=(): Service(
            BridgePair(installation, host, "sdp", wire, SERVER_PORT, options=options), sockets)


def write_file(path, mebibytes):
    block = random.Random(1).randbytes(MIB)
    with path.open("wb") as file:
        for number in range(mebibytes):
            file.write(block[number:] + block[:number])
    path.chmod(0o644)


def serve_files(host):
    host.serve(["python3", "-m", "http.server", "--bind", "127.0.0.1", SERVER_PORT],
               TcpListener(SERVER_PORT))


def stop_quietly(pair):
    pair.await_idle()
    assert pair.stop() == ""


@every_wire
def test_curl_fetches_256_mib(installation, host, wire):
    write_file(host.home / "large", 256)
    serve_files(host)
    pair = BridgePair(installation, host, "sdp", wire, SERVER_PORT)
    succeeded(host.run(["bash", "-o", "pipefail", "-c",
                        f"curl -fsS http://127.0.0.1:{pair.port}/large | cmp - large"]))
    stop_quietly(pair)


@every_wire
def test_50_connections_at_once_are_clean_under_check(serve, wire):
    service = serve(wire, ["--check"])
    connections = [service.connect() for _ in range(50)]

    def converse(number):
        client, server = connections[number]
        data = random.Random(number).randbytes(1 + 5000 * number)
        for sender, receiver in (client, server), (server, client):
            for start in range(0, len(data), 30_000):
                part = data[start:start + 30_000]
                sender.sendall(part)
                assert receive(receiver, len(part)) == part
            sender.shutdown(socket.SHUT_WR)
            assert receive(receiver) == b""

    with ThreadPoolExecutor(50) as threads:
        list(threads.map(converse, range(50)))
    stop_quietly(service.pair)


@every_wire
def test_the_server_may_speak_first_and_end_first(serve, wire):
    service = serve(wire)
    client, server = service.connect()
    server.sendall(b"220 ready")
    server.shutdown(socket.SHUT_WR)
    assert receive(client) == b"220 ready"
    client.sendall(b"QUIT")
    client.close()
    assert receive(server) == b"QUIT"
    stop_quietly(service.pair)


@every_wire
def test_a_reset_follows_the_last_bytes_and_ends_only_its_connection(serve, wire):
    service = serve(wire)
    bystander, its_server = service.connect()
    client, server = service.connect()
    client.sendall(b"?")
    assert receive(server, 1) == b"?"
    server.sendall(b"half an answer")
    assert receive(client, 14) == b"half an answer"
    reset(server)
    with pytest.raises(ConnectionResetError):
        client.recv(1)
    service.pair.far.await_output(f"server 127.0.0.1:{SERVER_PORT}: ")
    service.pair.near.await_output("the peer aborted the stream")
    bystander.sendall(b"unharmed")
    assert receive(its_server, 8) == b"unharmed"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_bridge_that_ends_resets_its_connections(serve, how):
    service = serve()
    ends = service.connect()
    ends[0].sendall(b"?")
    assert receive(ends[1], 1) == b"?"
    os.kill(service.pair.far.pid, how)
    assert service.pair.far.finish().status == (0 if how == signal.SIGTERM else -how)
    for end in ends:
        with pytest.raises(ConnectionResetError):
            end.recv(1)
    service.pair.start_far()
    service.assert_works()


def test_both_bridges_notice_that_an_idle_peer_has_vanished(installation, network, host, add_host):
    other = add_host()
    pair = BridgePair(installation, host, "sdp", "roce", SERVER_PORT, client_host=other)
    with closing(Sockets(host)) as here, closing(Sockets(other)) as there:
        listener = here.listen(SERVER_PORT)
        client, server = there.connect(pair.port), here.accept(listener)
        client.sendall(b"?")
        assert receive(server, 1) == b"?"
        network.act("partition", other.ipv4)
        for end in client, server:
            with pytest.raises(ConnectionResetError):
                end.recv(1)
    for bridge in pair.near, pair.far:
        assert "retry counter exceeded" in stop_bridge(bridge)


def resident_mebibytes(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / MIB


def test_a_server_that_does_not_read_holds_back_its_own_client(serve):
    service = serve()
    client, server = service.connect()
    block, sent = random.Random(2).randbytes(MIB), 0
    while select.select([], [client], [], 0.3)[1]:
        sent += client.send(block[sent % MIB:])
        assert sent < 200 * MIB, "nothing holds the client back"
    assert max(map(resident_mebibytes, (service.pair.near, service.pair.far))) < 32
    service.assert_works()
    client.close()
    assert receive(server) == (block * (sent // MIB + 1))[:sent]


def test_clients_beyond_the_limit_are_refused_until_one_leaves(serve):
    service = serve(options=["--max-clients", "2"])
    ends = [*service.connect(), *service.connect()]
    assert receive(service.sockets.connect(service.pair.port)) == b""
    service.pair.near.await_output("refused: --max-clients is 2")
    before = timers(service.pair)
    for end in ends[:2]:
        end.close()
    service.pair.near.await_condition(lambda: timers(service.pair) == before - 2, "a free place")
    service.assert_works()


def timers(pair):
    """Each session's RDMA connection has one."""
    count = 0
    for bridge in pair.near, pair.far:
        for link in Path(f"/proc/{bridge.pid}/fd").iterdir():
            count += "timerfd" in os.path.realpath(link)
    return count


def test_a_missing_server_is_named(serve):
    service = serve()
    service.listener.close()
    with pytest.raises(ConnectionResetError):
        service.sockets.connect(service.pair.port).recv(1)
    service.pair.far.await_output(f"server 127.0.0.1:{SERVER_PORT}: connect: ")
    stop_bridge(service.pair.far)
    with pytest.raises(ConnectionResetError):
        service.sockets.connect(service.pair.port).recv(1)
    service.pair.near.await_output("nothing listens at the address")


def test_a_client_that_does_not_speak_sdp_is_rejected(serve, installation, host):
    service = serve()
    rping = ["rping", "-c", "-a", host.ipv4, "-p", 7002, "-C", 1]
    assert host.run(installation.run(rping, "--wire", "local")).status != 0
    service.pair.far.await_output("did not greet in version 2")
    service.assert_works()


def test_it_works_over_ipv6(installation, host):
    write_file(host.home / "file", 1)
    serve_files(host)
    rdma = f"rdma://[{host.ipv6}]:7002"
    start_bridge(installation, host, "sdp", rdma, f"tcp://127.0.0.1:{SERVER_PORT}")
    start_bridge(installation, host, "sdp", "tcp://[::]:7001", rdma)
    succeeded(host.run(["curl", "-fsS", "http://[::1]:7001/file", "-o", "copy"]))
    assert filecmp.cmp(host.home / "file", host.home / "copy", shallow=False)
    could_not_connect = 7
    assert host.run(["curl", "-s", "http://127.0.0.1:7001/file"]).status == could_not_connect


def test_tshark_decodes_it(installation, network, host, add_host):
    other = add_host()
    for each in host, other:
        network.split_batches(each)
    administrator = network.administrator(host)
    capture = administrator.home / "sdp.pcap"
    dumpcap = administrator.start(
        ["dumpcap", "-i", host.interface, "-f", "udp", "-P", "-w", capture])
    dumpcap.await_output("File:")
    pair = BridgePair(installation, host, "sdp", "roce", SERVER_PORT, client_host=other)
    with closing(Sockets(host)) as here, closing(Sockets(other)) as there:
        listener = here.listen(SERVER_PORT)
        client, server = there.connect(pair.port), here.accept(listener)
        for sender, receiver, words in (client, server, b"question"), (server, client, b"answer"):
            sender.sendall(words)
            sender.shutdown(socket.SHUT_WR)
            assert receive(receiver) == words
    stop_quietly(pair)
    succeeded(other.run(["bash", "-c", f"printf 'the end' >/dev/udp/{host.ipv4}/9"]))
    dumpcap.await_condition(lambda: b"the end" in capture.read_bytes(), "the last packet")

    fields = ["ip.src", "_ws.malformed", *(f"infiniband_sdp.bsdh.{name}"
                                           for name in ("mid", "len", "mseq", "mseqack", "bufs"))]
    decoded = succeeded(administrator.run([
        "tshark", "-n", "-r", capture, "-d", "infiniband,infiniband_sdp",
        "-Y", "infiniband.bth.opcode == 4", "-T", "fields", *(f"-e{name}" for name in fields)]))
    rows = [line.split("\t") for line in decoded.out.splitlines()]
    assert not any(row[1] for row in rows)
    # A slow machine can make RoCE send a packet twice.
    messages = list(dict.fromkeys((row[0], *(int(word, 0) for word in row[2:6])) for row in rows))
    data, disconnect = 0xFF, 0x02
    assert messages == [(other.ipv4, data, 16 + 8, 1, 0), (other.ipv4, disconnect, 16, 2, 0),
                        (host.ipv4, data, 16 + 6, 1, 2), (host.ipv4, disconnect, 16, 2, 2)]
    assert {row[6] for row in rows} == {"16"}
