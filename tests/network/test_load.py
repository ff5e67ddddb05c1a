"""Load never breaks a healthy connection: many queue pairs, and many senders to one receiver.

The programs have Linux's default socket buffers, and check every byte.
"""

from contextlib import nullcontext

import pytest

from harness.host import TcpListener
from harness.loss import dropping

KIB = 1024
FULL = pytest.mark.full


@pytest.fixture
def lab_shape(senders, link):
    return [senders + 1, *(["--rate", link] if link == "100mbit" else [])]


@pytest.mark.parametrize("senders, queue_pairs, threads, size, link, mtu", [
    (1, 4000, 4, 9000, "unshaped", 9000),
    (1, 1000, 1, 4 * KIB, "100mbit", 9000),
    (1, 500, 2, 9000, "lossy", 1500),
    (16, 8, 1, 24 * KIB, "100mbit", 9000),
    *(pytest.param(*crowd, size, link, mtu, marks=FULL)
      for crowd in ((1, 4000, 1), (1, 4000, 4), (16, 250, 1))
      for size, link, mtu in ((64 * KIB, "unshaped", 9000), (16 * KIB, "100mbit", 9000),
                              (16 * KIB, "lossy", 1500))),
    pytest.param(16, 1, 1, 2048 * KIB, "100mbit", 1500, marks=FULL)])
def test_every_queue_pair_finishes(weft, installation, network, host, add_host, senders,
                                   queue_pairs, threads, size, link):
    others = [add_host() for _ in range(senders)]
    if link != "unshaped":
        for each in (host, *others):
            network.split_batches(each)
    crowd = installation.helper("crowd")
    with (dropping(network, [host, *others], "numgen random mod 100 < 1") if link == "lossy"
          else nullcontext()):
        server = host.serve(weft.command([crowd, "server", host.ipv4, senders]), TcpListener(7471))
        asking = weft.command([crowd, "client", host.ipv4, queue_pairs, size, threads])
        for process in [*(other.start(asking) for other in others), server]:
            weft.clean(process.finish())
