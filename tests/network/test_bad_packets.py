"""Datagrams that a connected process must drop and count."""

import re

import pytest

from datagrams import bth, icrc, send

PORT = 7471
SEND_ONLY, WRITE_ONLY, RESERVED, UD_SEND_ONLY = 0x04, 0x0A, 0x1F, 0x64


def malformed(qpn, seal):
    sealed = seal(bth(SEND_ONLY, qpn) + b"weft")
    return [
        sealed[:8],
        sealed[:12],
        sealed[:12] + b"warp" + sealed[16:],
        seal(bth(SEND_ONLY, qpn, version=1) + b"weft"),
        seal(bth(SEND_ONLY, qpn, pad=3)),
        seal(bth(RESERVED, qpn)),
        seal(bth(WRITE_ONLY, qpn) + bytes(8)),  # half a RETH
    ]


def misaddressed(qpn, seal):
    return [
        seal(bth(SEND_ONLY, qpn ^ 0x80) + b"weft"),  # the same process, but no such QP
        seal(bth(UD_SEND_ONLY, qpn) + bytes(8) + b"weft"),
    ]


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
@pytest.mark.parametrize("make, counter", [
    (malformed, "port_rcv_errors"), (misaddressed, "port_rcv_constraint_errors")])
def test_they_are_counted_and_do_no_harm(host, other, make_streams, family, make, counter):
    source, destination = getattr(other, family), getattr(host, family)
    streams = make_streams(other, destination)
    streams.open(PORT)
    streams.run(PORT)
    qpn = int(re.search(r"qpn (\d+)", streams.servers[PORT].so_far().out)[1])

    datagrams = make(qpn, lambda packet: packet + icrc(packet, source, destination))
    send(other, destination, datagrams)
    streams.run(PORT)
    figures = streams.close(PORT, own_mistake="drop")
    counted = {name: value for name, value in figures.items() if "errors" in name and value}
    assert counted == {counter: len(datagrams)}
