"""A network that loses some packets, or all of them."""

import re

import pytest

from harness.loss import dropping

PORT = 7471


@pytest.mark.parametrize("percent, rounds, family, mtu, whole_batches", [
    (1, 700, "ipv4", 9000, False),
    (1, 200, "ipv6", 1500, False),
    (10, 150, "ipv4", 9000, False),
    (10, 150, "ipv4", 9000, True)])
def test_every_byte_arrives_once_and_in_order(network, host, other, make_streams, percent, rounds,
                                              family, whole_batches):
    if not whole_batches:
        network.split_batches(host)
        network.split_batches(other)
    streams = make_streams(other, getattr(host, family))
    streams.open(PORT)
    with dropping(network, [host, other], f"numgen random mod 100 < {percent}"):
        streams.run(PORT, rounds)
    streams.close(PORT)


@pytest.mark.parametrize("lost", ["requests", "responses"])
def test_a_partition_ends_in_retry_exceeded_and_heals(network, host, other, streams, lost):
    streams.open(PORT, ack_timeout=16)  # gives up after two seconds
    streams.run(PORT)
    with dropping(network, [host if lost == "requests" else other]):
        assert streams.client.ask(f"run {PORT} 1") == "transport retry counter exceeded"
    assert re.search(f"^weft: .*{host.ipv4}", streams.client.so_far().err, re.MULTILINE)

    streams.open(PORT + 1)
    streams.run(PORT + 1)
    streams.close(PORT + 1)
