"""What Weft puts on the wire, as read by Wireshark and scapy."""

import os
import signal

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.utils import rdpcap

from datagrams import ROCE_PORT, icrc, send
from harness.host import CmListener, TcpListener, succeeded

DISCARD_PORT = 9
LAST_WORDS = b"the capture ends here"

RC_OPCODES = {0x00, 0x01, 0x02, 0x04, 0x06, 0x07, 0x08, 0x0A, *range(0x0C, 0x13), 0x14}
UC_OPCODES = {0x20, 0x21, 0x22}
UD_OPCODES = {0x64, 0x65}
CM_ATTRIBUTES = set(range(0x12, 0x19)) | {0x10}


def make_traffic(weft, installation, host, other, make_streams):
    for port, address in enumerate((host.ipv4, host.ipv6), 7471):
        streams = make_streams(other, address)
        streams.open(port)
        streams.run(port)
        streams.close(port)
    pingpong = ["ibv_uc_pingpong", "-g", 1, "-e", "-n", 2]
    weft.pair(pingpong, [*pingpong, host.ipv4], TcpListener(18515), client_host=other)
    weft.pair(["udaddy"], ["udaddy", "-s", host.ipv4], CmListener(7174, "udp"), client_host=other)
    refusals = [[installation.helper("refusals"), role, host.ipv4, 7480]
                for role in ("server", "client")]
    weft.pair(*refusals, CmListener(7480), client_host=other, options=["--quiet"])


def test_others_can_decode_it(weft, installation, network, host, other, make_streams):
    network.split_batches(host)
    network.split_batches(other)
    administrator = network.administrator(host)
    file = administrator.home / "roce.pcap"
    dumpcap = administrator.start(
        ["dumpcap", "-i", host.interface, "-f", "udp", "-B", 16, "-P", "-w", file])
    dumpcap.await_output("File:")
    make_traffic(weft, installation, host, other, make_streams)
    send(other, host.ipv4, [LAST_WORDS], DISCARD_PORT)
    dumpcap.await_condition(lambda: LAST_WORDS in file.read_bytes(), "the last packet")
    os.kill(dumpcap.pid, signal.SIGINT)
    succeeded(dumpcap.finish())

    packets = [packet for packet in rdpcap(str(file)) if packet[UDP].dport == ROCE_PORT]
    check_with_tshark(administrator, file, len(packets))
    check_icrcs(packets)


def check_with_tshark(host, file, count):
    fields = ["infiniband.bth.opcode", "infiniband.mad.attributeid", "_ws.malformed"]
    # The payloads are arbitrary bytes, which Wireshark must not take for an upper protocol's.
    result = succeeded(host.run([
        "tshark", "-n", "-r", file, "-Y", f"udp.dstport == {ROCE_PORT}", "-T", "fields",
        "--disable-protocol", "rpcordma", *(f"-e{field}" for field in fields)]))
    opcodes, attributes, faults = zip(*(line.split("\t") for line in result.out.splitlines()))
    assert len(opcodes) == count
    assert not any(faults)
    assert {int(opcode, 0) for opcode in opcodes} == RC_OPCODES | UC_OPCODES | UD_OPCODES
    assert {int(attribute, 0) for attribute in attributes if attribute} >= CM_ATTRIBUTES


def check_icrcs(packets):
    four = [packet for packet in packets if IP in packet]
    six = [packet for packet in packets if IPv6 in packet]
    assert six and any(packet[IP].id > 0 for packet in four), "no batch was captured"
    for packet in four:
        assert packet[BTH].compute_icrc(None) == packet.original[-4:]
    for packet in six:  # scapy has no ICRC for IPv6
        payload = packet.original[-(packet[UDP].len - 8):]
        ends = packet[IPv6].src, packet[IPv6].dst, packet[UDP].sport
        assert icrc(payload[:-4], *ends) == payload[-4:]
