"""RoCEv2 datagrams made without Weft, and a way to send them from a host."""

import struct
import zlib
from ipaddress import ip_address

from harness.host import succeeded

ROCE_PORT = 4791
SOURCE_PORT = 49152

# With IP_PMTUDISC_DO, an unconnected socket sends IPv4 identification 0 and sets DF.
SENDER = f"""
import socket, sys
address, port, *datagrams = sys.argv[1:]
sender = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
IP_MTU_DISCOVER, IP_PMTUDISC_DO = 10, 2
sender.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO)
sender.bind(("", {SOURCE_PORT}))
for datagram in datagrams:
    sender.sendto(bytes.fromhex(datagram), (address, int(port)))
"""


def send(host, address, datagrams, port=ROCE_PORT):
    succeeded(host.run(["/usr/bin/python3", "-c", SENDER, address, port,
                        *(datagram.hex() for datagram in datagrams)]))


def bth(opcode, qpn, pad=0, version=0, pkey=0xFFFF):
    return struct.pack("!BBHII", opcode, pad << 4 | version, pkey, qpn, 0)


def icrc(packet, source, destination, source_port=SOURCE_PORT):
    """`packet` runs from the BTH through the pad. On IPv4 this takes the identification as 0."""
    length = 8 + len(packet) + 4
    if ip_address(source).version == 4:
        header = struct.pack("!HHHHHH", 0x45FF, 20 + length, 0, 0x4000, 0xFF11, 0xFFFF)
    else:
        header = struct.pack("!IHH", 0x6FFF_FFFF, length, 0x11FF)
    covered = [b"\xff" * 8, header, ip_address(source).packed, ip_address(destination).packed,
               struct.pack("!HHHH", source_port, ROCE_PORT, length, 0xFFFF),
               packet[:4], b"\xff", packet[5:]]
    return struct.pack("<I", zlib.crc32(b"".join(covered)))
