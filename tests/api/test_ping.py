"""weft ping, with itself and with stock rping."""

import os
import re
import signal

import pytest

from harness.host import CmListener, TcpListener, succeeded

PORT = 7174
BAD_USAGE = 2


@pytest.fixture
def ping(installation):
    return lambda *arguments: [installation.weft, "ping", *arguments]


@pytest.fixture
def serve(ping, host):
    def start(*options):
        server = host.start(ping("--listen", host.ipv4, *options))
        server.await_output(f"listening on {host.ipv4}:")
        return server
    return start


def figures(result, name):
    return [float(each) for each in re.search(f"{name} = (.*) ", result.out)[1].split("/")]


@pytest.mark.parametrize("wire", ["auto", "roce", "iwarp"])
def test_every_mode_is_clean_under_check(ping, serve, host, wire):
    options = ["--check", "--wire", wire]
    server = serve(*options, "--count", 4)
    for mode, size, count in [("echo", 5000, 20), ("write", 1, 260), ("read", 64, 20),
                              ("bandwidth", "64K", 3)]:
        result = succeeded(host.run(ping(host.ipv4, *options, "--mode", mode, "--size", size,
                                         "--count", count, "--interval", 0)))
        assert f"{count} sent, {count} received, 0 corrupt" in result.out and result.err == ""
        assert result.out.count("5000 bytes from") == (count if mode == "echo" else 0)
        least, mean, most, _ = figures(result, "min/avg/max/mdev")
        ordered = [least, *figures(result, "p1/p50/p90/p99/p99.9"), most]
        assert 0 < least <= mean <= most and ordered == sorted(ordered)
    served = succeeded(server.finish())
    assert served.out.count("served") == 4 and served.err == ""


@pytest.mark.parametrize("wire", ["auto", "iwarp"])
def test_both_roles_against_rping(ping, serve, installation, host, wire):
    rping = ["rping", "-a", host.ipv4, "-S", 3000, "-C", 5, "-v", "-V"]
    server = serve("--wire", wire, "--count", 1)
    asked = succeeded(host.run(installation.run([*rping, "-c"], "--wire", wire)))
    assert asked.out.count("ping data: rdma-ping-") == 5
    succeeded(server.finish())

    listener = TcpListener(PORT) if wire == "iwarp" else CmListener(PORT)
    server = host.serve(installation.run([*rping, "-s"], "--wire", wire), listener)
    asked = host.run(ping(host.ipv4, "--wire", wire, "--size", 3000, "--count", 5, "--interval", 0))
    assert "5 received, 0 corrupt" in succeeded(asked).out
    assert server.finish().out.count("ping data: rdma-ping-") == 5


def test_rping_is_said_to_lack_the_other_modes(ping, installation, host):
    host.serve(installation.run(["rping", "-s", "-a", host.ipv4]), CmListener(PORT))
    result = host.run(ping(host.ipv4, "--mode", "read"))
    assert result.status == 1 and "knows only the mode echo" in result.err


def test_two_hosts_over_ipv6_with_a_port(ping, host, add_host):
    address = f"[{host.ipv6}]:9000"
    host.start(ping("--listen", address)).await_output(f"listening on {address}")
    other = add_host()
    result = succeeded(other.run(ping(address, "--source", other.ipv6, "--count", 1)))
    assert f"from {other.ipv6} (weft0)" in result.out


def test_a_signal_ends_either_side_with_its_summary(ping, serve, host):
    server = serve()
    staying, leaving = (host.start(ping(host.ipv4, "--interval", 10)) for _ in range(2))
    for client in (staying, leaving):
        client.await_output("seq=2 ")
    os.kill(leaving.pid, signal.SIGINT)
    assert "ping statistics" in succeeded(leaving.finish()).out
    os.kill(server.pid, signal.SIGTERM)
    succeeded(server.finish())
    deserted = staying.finish()
    assert deserted.status == 1 and "the peer disconnected" in deserted.err
    assert "ping statistics" in deserted.out


@pytest.mark.parametrize("mode", ["echo", "read"])
def test_a_size_above_the_servers_limit(ping, serve, host, mode):
    serve("--size", 100)
    result = host.run(ping(host.ipv4, "--mode", mode, "--size", 101))
    assert result.status == 1 and "above the server's" in result.err
    succeeded(host.run(ping(host.ipv4, "--mode", mode, "--size", 100, "--count", 1)))


def test_nobody_listens(ping, host):
    result = host.run(ping(host.ipv4))
    assert result.status == 1 and "nothing listens" in result.err


@pytest.mark.parametrize("arguments, complaint", [
    ("", "either a HOST or --listen"),
    ("127.0.0.1 --listen 127.0.0.1", "either a HOST or --listen"),
    ("127.0.0.1:x", "the port is not a number"),
    ("127.0.0.1 --size 2G", "--size takes a number from 1 to"),
    ("127.0.0.1 --count 0", "--count takes a number"),
    ("127.0.0.1 --mode fast", "--mode takes echo"),
    ("--listen 127.0.0.1 --mode read", "--mode is for a client"),
    ("127.0.0.1 --hardware --wire roce", "--wire is a setting of weft0")])
def test_bad_usage(ping, host, arguments, complaint):
    result = host.run(ping(*arguments.split()))
    assert result.status == BAD_USAGE and complaint in result.err
