"""Each process has a seat at UDP port 4791, however many come and however they go."""

import os
import re
import signal
from pathlib import Path

import pytest

from harness.host import CmListener, succeeded
from harness.loss import counting

PORT = 7471
# Bits from the start of the UDP header: the destination QP, and the kind of CM message.
CM_MESSAGE = "@th,104,24 1 @th,352,16"


def seats(host):
    table = (host.tables / "unix").read_text()
    return sorted(map(int, re.findall(r" 00010000 .* @weft/:roce/seat/(\d+)/", table)))


def await_seats(streams, host, count):
    streams.client.await_condition(lambda: seats(host) == list(range(count)), f"{count} seats")


def descriptors_in_flight(process):
    notes = "".join(path.read_text() for path in Path(f"/proc/{process.pid}/fdinfo").iterdir())
    return sum(map(int, re.findall(r"scm_fds:\s*(\d+)", notes)))


def test_160_processes_have_a_seat_and_keep_nothing_in_flight(weft, installation, host, streams):
    ports = range(PORT, PORT + 160)
    server = weft.command([installation.helper("stream_server"), host.ipv4], traffic=False)
    for port in ports:
        streams.servers[port] = host.start(["prlimit", "--nofile=64", *server, port])
    await_seats(streams, host, len(ports))
    for port in ports[::8]:
        streams.servers[port].await_condition(lambda: CmListener(port).exists(host.tables), "it")
        streams.connect(port)
        streams.run(port, 1)
    assert [descriptors_in_flight(streams.servers[port]) for port in ports[::8]] == [0] * 20
    assert all(process.so_far().err == "" for process in streams.servers.values())


def test_64_clients_that_come_and_go_at_once_lose_no_message(weft, network, host, other):
    def rping(role, port):
        return weft.command(["prlimit", "--nofile=1024", "rping", role, "-a", host.ipv4,
                             "-p", port, "-C", 3], traffic=False)

    ports = range(PORT, PORT + 64)
    servers = [host.start(rping("-s", port)) for port in ports]
    for server, port in zip(servers, ports):
        server.await_condition(lambda: CmListener(port).exists(host.tables), "a listener")
    with counting(network, host, f"{CM_MESSAGE} 0x10") as requests, \
            counting(network, other, f"{CM_MESSAGE} 0x13") as replies:
        for process in [other.start(rping("-c", port)) for port in ports] + servers:
            succeeded(process.finish())
        assert (requests(), replies()) == (64, 64)
    assert seats(host) == seats(other) == []


@pytest.mark.parametrize("fate", ["exits", "is killed"])
def test_a_process_that_leaves_sends_no_other_on_a_detour(host, streams, fate):
    ports = range(PORT, PORT + 8)
    for port in ports:
        streams.open(port)
    for port in ports[:3]:
        if fate == "exits":
            streams.close(port)
        else:
            streams.servers[port].stop()
    # No packet has come for them, so only the leavers can have moved them.
    await_seats(streams, host, 5)
    for port in ports[3:]:
        streams.run(port)
        streams.close(port)


def test_processes_that_lose_their_seats_find_them_again(host, make_streams, other):
    streams = make_streams(other, options=["--no-keeper"])
    ports = range(PORT, PORT + 24)
    for port in ports:
        streams.open(port)
    for port in ports[:8]:
        streams.servers[port].stop()
    assert seats(host) == list(range(8, 24))
    streams.open(ports.stop)
    await_seats(streams, host, 17)

    streams.servers[ports[8]].stop()
    for port in [*ports[9:], ports.stop]:
        streams.run(port)
    for port in [*ports[9:], ports.stop]:
        streams.close(port)


def test_a_process_joins_while_all_others_are_stopped(streams):
    streams.open(PORT)
    os.kill(streams.servers[PORT].pid, signal.SIGSTOP)
    os.waitid(os.P_PID, streams.servers[PORT].pid, os.WSTOPPED | os.WNOWAIT)
    streams.open(PORT + 1)
    streams.run(PORT + 1)
    streams.close(PORT + 1)


def test_traffic_goes_on_where_the_kernel_ignores_the_filter(weft, installation, host, other):
    def rping(role, port):
        return [installation.helper("refuse_call"), "steering",
                *weft.command(["rping", role, "-a", host.ipv4, "-p", port, "-C", 20, "-V"])]

    ports = range(PORT, PORT + 4)
    servers = [host.serve(rping("-s", port), CmListener(port)) for port in ports]
    for port, server in zip(ports, servers):
        weft.clean(other.run(rping("-c", port)))
        weft.clean(server.finish(), own_mistake="detour")
