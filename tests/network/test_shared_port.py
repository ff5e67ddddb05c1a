"""Who holds UDP port 4791 on a host: many Weft processes, another program, or nobody."""

import os
import re
import signal

import pytest

PORT = 7471

HOLD_THE_PORT = """
import signal, socket
holder = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
holder.bind(("0.0.0.0", 4791))
print("bound", flush=True)
signal.pause()
"""


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_64_processes_do_not_depend_on_each_other(streams, fate):
    ports = range(PORT, PORT + 64)
    early, late = ports[::2], ports[1::2]
    for port in ports:
        streams.serve(port)
    for port in early:
        streams.connect(port)
        streams.run(port)

    victims = {*ports[:3], ports[31], *ports[-2:]}
    for port in victims:
        pid = streams.servers[port].pid
        os.kill(pid, fate)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)

    newcomer = ports.stop
    streams.open(newcomer)
    for port in sorted({*ports, newcomer} - victims):
        if port in late:
            streams.connect(port)
        streams.run(port)
        streams.close(port)


def test_another_holder_is_named_and_local_traffic_goes_on(host, make_streams):
    holder = host.start(["/usr/bin/python3", "-c", HOLD_THE_PORT])
    holder.await_output("bound")
    streams = make_streams(host)
    streams.open(PORT)
    streams.run(PORT)
    streams.close(PORT, own_mistake="4791")
    (line,) = re.findall("weft: .*", streams.servers[PORT].finish().err)
    assert re.search(rf"\b{holder.pid}\b", line) and "python3" in line


def network_sockets(host):
    return [row for table in ("udp", "udp6", "tcp", "tcp6", "raw", "raw6")
            for row in (host.tables / table).read_text().splitlines()[1:]]


@pytest.mark.parametrize("wire, opens_sockets", [("local", False), ("auto", True)])
def test_wire_local_opens_no_network_socket(host, make_streams, wire, opens_sockets):
    streams = make_streams(host, options=["--wire", wire])
    streams.open(PORT)
    streams.run(PORT)
    assert bool(network_sockets(host)) == opens_sockets
    streams.close(PORT)
    streams.client.finish()
    assert network_sockets(host) == []
