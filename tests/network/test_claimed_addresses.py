"""A listener believes a connect request's addresses only as far as its packet bears them out."""

import re
import struct
from ipaddress import ip_address

import pytest

from datagrams import bth, icrc, send
from harness.host import CmListener

PORT = 7471
UD_SEND_ONLY, MANAGEMENT_QPN, MANAGEMENT_QKEY = 0x64, 1, 0x8001_0000
CM_SEND, REQUEST, TCP_SPACE = 0x01070203, 0x10, 0x0106
MTU_1024 = 3


def connect_request(number, source, destination):
    """A REQ whose rdma_cm header claims these addresses, and `number` as the source port."""
    source, destination = ip_address(source), ip_address(destination)
    fields = bytearray(140)
    struct.pack_into("!I4xQ", fields, 0, number, TCP_SPACE << 16 | PORT)
    struct.pack_into("!HB", fields, 48, 0xFFFF, MTU_1024 << 4)
    claim = struct.pack("!BBH16s16s56x", 0, source.version << 4, number,
                        source.packed.rjust(16, b"\0"), destination.packed.rjust(16, b"\0"))
    header = struct.pack("!I4xQH6x", CM_SEND, number, REQUEST)
    return (bth(UD_SEND_ONLY, MANAGEMENT_QPN) + struct.pack("!II", MANAGEMENT_QKEY, MANAGEMENT_QPN)
            + header + fields + claim)


@pytest.mark.parametrize("family, wildcard, loopback, stranger", [
    ("ipv4", "0.0.0.0", "127.0.0.1", "10.89.0.9"), ("ipv6", "::", "::1", "fd89::9")])
def test_only_an_honest_request_reaches_the_listener(weft, installation, host, other, family,
                                                     wildcard, loopback, stranger):
    client, server = getattr(other, family), getattr(host, family)
    command = weft.command([installation.helper("request_log"), wildcard, PORT], traffic=False)
    listener = host.serve(command, CmListener(PORT))
    listener.await_output("listening")
    claims = [
        (loopback, server), (server, server), (stranger, server), (wildcard, server),
        (client, loopback), (client, stranger), (client, wildcard), (loopback, loopback),
        ("::ffff:127.0.0.2", "::ffff:127.0.0.1"),
        (client, server)]
    packets = [connect_request(number, *claim) for number, claim in enumerate(claims, start=1)]
    send(other, server, [packet + icrc(packet, client, server) for packet in packets])

    honest = f"{client} {len(claims)} {server}"
    listener.await_output(honest)
    result = listener.stop()
    assert re.findall("request (.*)", result.out) == [honest]
    assert f"a connect request from {client} was dropped" in result.text
