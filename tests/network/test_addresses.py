"""Addresses that come and go while a program runs."""

import re

import pytest

FAMILIES = pytest.mark.parametrize("address, prefix, gid", [
    ("10.89.0.1", "24", "::ffff:10.89.0.1"), ("fd89::1", "64 nodad", "fd89::1")],
    ids=["ipv4", "ipv6"])


def watch(weft, installation, host, *addresses):
    command = [installation.helper("address_watch"), *addresses]
    watcher = host.start(weft.command(command, traffic=False))
    watcher.await_output("watching")
    return watcher


def await_gid_change(watcher, gid, present):
    def is_reported():
        tables = re.findall(r"GID_CHANGE (.*)\n", watcher.so_far().out)
        return tables and (gid in tables[-1].split()) == present

    watcher.await_condition(is_reported, f"a GID table {'with' if present else 'without'} {gid}")


@FAMILIES
def test_the_gid_table_follows(weft, installation, network, host, address, prefix, gid):
    watcher = watch(weft, installation, host, host.ipv4)
    network.configure(host, f"ip address add dev {host.interface} {address}/{prefix}")
    await_gid_change(watcher, gid, present=True)
    network.configure(host, f"ip address delete dev {host.interface} {address}/{prefix}")
    await_gid_change(watcher, gid, present=False)
    assert "ADDR_CHANGE" not in watcher.stop().out


@FAMILIES
def test_an_id_hears_that_its_address_is_gone(weft, installation, network, host, address, prefix,
                                              gid):
    network.configure(host, f"ip address add dev {host.interface} {address}/{prefix}")
    watcher = watch(weft, installation, host, host.ipv4, address, host.ipv6)
    network.configure(host, f"ip address delete dev {host.interface} {address}/{prefix}")
    watcher.await_output("ADDR_CHANGE")
    await_gid_change(watcher, gid, present=False)
    assert re.findall("ADDR_CHANGE (.*)", watcher.stop().out) == [address]
