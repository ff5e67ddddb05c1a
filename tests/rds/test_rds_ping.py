"""weft ping --rds, and the datagram class between hosts."""

import os
import signal

import pytest

from harness.host import succeeded
from harness.rest import await_rest

QUICK = ["--count", 5, "--interval", 0, "--timeout", 100_000]


def ping(installation, *words):
    return [installation.weft, "ping", "--rds", *words]


def listening(installation, host, address, *options):
    server = host.start(ping(installation, "--listen", address, *options))
    server.await_output("listening")
    return server


@pytest.mark.parametrize("wire, family", [("roce", "ipv4"), ("roce", "ipv6"), ("iwarp", "ipv4")])
def test_another_host_answers_run_after_run_and_then_sleeps(installation, add_host, wire, family):
    there, here = add_host(), add_host()
    address, options = getattr(there, family), ["--wire", wire, "--check"]
    server = listening(installation, there, address, *options)
    for _ in range(2):
        asked = succeeded(here.run(ping(installation, *options, *QUICK, address)))
        assert asked.out.count(f"0 bytes from {address}: seq=") == 5
        assert "5 sent, 5 received" in asked.out
        assert asked.err == ""
    await_rest(server)
    os.kill(server.pid, signal.SIGTERM)
    assert succeeded(server.finish()).err == ""


@pytest.mark.parametrize("address", ["127.0.0.1", "10.77.0.1"])
def test_the_same_host_answers(installation, host, address):
    listening(installation, host, address)
    assert "5 received" in succeeded(host.run(ping(installation, *QUICK, address))).out
    second = host.run(ping(installation, "--listen", address))
    assert second.status == 1
    assert f"another process has the RDS service of {address}" in second.err


def test_a_host_without_the_service_fails(installation, host):
    asked = host.run(ping(installation, "--timeout", 500, "127.0.0.1"))
    assert asked.status == 1
    assert "cannot ping 127.0.0.1" in asked.err


@pytest.mark.parametrize("words, complaint", [
    (["--size", 8, "127.0.0.1"], "--size does not go with --rds"),
    (["127.0.0.1:7"], "without a port"),
    (["--listen", "127.0.0.1", "--count", 1], "--count is for a client")])
def test_options_of_other_pings_are_refused(installation, host, words, complaint):
    asked = host.run(ping(installation, *words))
    assert asked.status == 2
    assert complaint in asked.err


def test_blocking_calls_carry_messages_through_congestion_and_reconnects(installation, add_host):
    there, here = add_host(), add_host()
    peer = installation.helper("rds_peer")
    there.start(installation.run([peer, there.ipv4])).await_output("ready")
    asked = here.run(installation.run([peer, here.ipv4, there.ipv4], "--check"))
    assert succeeded(asked).out == "all well\n"


def test_a_message_that_a_killed_process_never_read_reaches_its_successor(installation, add_host):
    """The first one's adapter has taken it, and on RoCE nothing announces a death."""
    there, here = add_host(), add_host()
    peer = installation.helper("rds_peer")
    doomed = there.start(installation.run([peer, there.ipv4, "hang"]))
    doomed.await_output("ready")
    client = here.start(installation.run([peer, here.ipv4, there.ipv4]))
    doomed.await_output("hanging")
    await_rest(client)
    doomed.stop()
    there.start(installation.run([peer, there.ipv4]))
    assert succeeded(client.finish()).out == "all well\n"
