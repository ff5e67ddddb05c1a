"""Loses or counts RoCE packets on a test network."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from harness.host import Host
from harness.network import Network


def _add_rule(network: Network, host: Host, table: str, rule: str) -> None:
    network.configure(
        host, f"nft add table inet {table}",
        f"nft 'add chain inet {table} in {{ type filter hook input priority 0; }}'",
        f"nft 'add rule inet {table} in udp dport 4791 {rule}'")


def _count(network: Network, host: Host, table: str) -> int:
    rules = network.configure(host, f"nft list table inet {table}")
    return sum(map(int, re.findall(r"counter packets (\d+)", rules)))


@contextmanager
def counting(network: Network, host: Host, condition: str = "") -> Iterator[Callable[[], int]]:
    """Gives a function that says how many RoCE packets have arrived and met the condition."""
    _add_rule(network, host, "tally", f"{condition} counter")
    yield lambda: _count(network, host, "tally")
    network.configure(host, "nft delete table inet tally")


@contextmanager
def dropping(network: Network, hosts: Sequence[Host], condition: str = "") -> Iterator[None]:
    """Each host drops the RoCE packets that arrive and meet an nftables condition."""
    for host in hosts:
        _add_rule(network, host, "loss", f"{condition} counter drop")
    yield
    for host in hosts:
        assert _count(network, host, "loss") != 0, "nothing was dropped"
        network.configure(host, "nft delete table inet loss")
