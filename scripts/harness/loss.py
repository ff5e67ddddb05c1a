"""Loses RoCE packets on a test network."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from harness.host import Host
from harness.network import Network


@contextmanager
def dropping(network: Network, hosts: Sequence[Host], condition: str = "") -> Iterator[None]:
    """Each host drops the RoCE packets that arrive and meet an nftables condition."""
    for host in hosts:
        network.configure(
            host, "nft add table inet loss",
            "nft 'add chain inet loss in { type filter hook input priority 0; }'",
            f"nft 'add rule inet loss in udp dport 4791 {condition} counter drop'")
    yield
    for host in hosts:
        rules = network.configure(host, "nft list table inet loss", "nft delete table inet loss")
        assert re.search(r"counter packets [1-9]", rules), "nothing was dropped"
