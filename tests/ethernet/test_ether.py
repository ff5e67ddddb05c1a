"""weft ether, with the kernel's own IP on top."""

import json
import os
import signal

import pytest

from harness.host import TcpListener, succeeded
from harness.rest import await_rest, program_pid

PEERS = "10.77.0.1,10.77.0.2,10.77.0.3"
MTU = 65520


class Member:
    """Has 192.168.77.N on the segment."""

    def __init__(self, installation, network, host, wire):
        self.host = network.administrator(host)
        self.address = host.ipv4.replace("10.77.0", "192.168.77")
        self._command = [installation.weft, "ether", "--wire", wire, "--check",
                         "--listen", host.ipv4, "--peers", PEERS]
        # IPv6 announces itself now and then, which would wake an idle switch.
        network.configure(host, "echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6")

    def start(self):
        self.switch = self.host.start(self._command)
        self.switch.await_output(f"ether0 has MTU {MTU}")
        succeeded(self.host.run(["ip", "address", "add", f"{self.address}/24", "dev", "ether0"]))

    def stop(self):
        os.kill(self.switch.pid, signal.SIGTERM)
        succeeded(self.switch.finish())

    def await_both_peers(self):
        def ups():
            return {line for line in self.switch.so_far().out.splitlines() if "is up" in line}

        self.switch.await_condition(lambda: len(ups()) == 2, "both peers")

    def reach(self, other):
        """With -w, ping goes on until it has its replies."""
        succeeded(self.host.run(["ping", "-c", 3, "-i", "0.01", "-w", 100, "-M", "do",
                                 "-s", MTU - 28, other.address]))
        server = other.host.serve(["iperf3", "-s", "-1"], TcpListener(5201))
        report = succeeded(self.host.run(["iperf3", "-J", "-n", "24M", "-c", other.address]))
        assert json.loads(report.out)["end"]["sum_received"]["bytes"] > 8 << 20
        succeeded(server.finish())


@pytest.mark.parametrize("wire", ["roce", "iwarp"])
def test_ping_and_iperf3_among_three_hosts_also_after_restarts(installation, network, add_host,
                                                               wire):
    a, b, c = members = [Member(installation, network, add_host(), wire) for _ in range(3)]
    for member in members:
        member.start()
    for member in members:
        member.await_both_peers()
    for one, other in (a, b), (b, c), (c, a):
        one.reach(other)

    b.stop()
    a.switch.await_output("10.77.0.2:18635 is down")
    a.reach(c)
    b.start()
    b.await_both_peers()
    a.reach(b)

    # On RoCE nothing tells the others of a kill, so they still have their old connections.
    os.kill(program_pid(c.switch), signal.SIGKILL)
    c.switch.finish()
    c.start()
    c.await_both_peers()
    a.reach(c)
    c.reach(b)

    await_rest(a.switch)
    for member in members:
        member.stop()


def ether(installation, *words):
    return [installation.weft, "ether", "--listen", "127.0.0.1", "--peers", "127.0.0.2", *words]


def test_without_privilege_it_says_what_it_needs(installation, host):
    refused = host.run(ether(installation))
    assert refused.status == 1
    assert "CAP_NET_ADMIN or a user namespace" in refused.err


def test_a_user_namespace_is_enough(installation, host):
    host.start(["unshare", "--map-root-user", "--net", "sh", "-c",
                'ip link set lo up && exec "$@"', "sh",
                *ether(installation, "--mtu", 1400, "--interface", "mine")]
               ).await_output("mine has MTU 1400")


def test_an_interface_of_the_users_own_is_enough_until_it_is_deleted(installation, network, host):
    user = "nobody" if os.geteuid() == 0 else 0  # as the administrator sees it
    network.configure(host, f"ip tuntap add ether0 mode tap user {user}",
                      "ip link set ether0 mtu 4000 up")
    switch = host.start(ether(installation))
    switch.await_output("ether0 has MTU 4000")
    assert "another process has the interface" in host.run(ether(installation)).err
    network.configure(host, "ip link delete ether0")
    ended = switch.finish()
    assert ended.status == 1
    assert "the interface was deleted" in ended.err


@pytest.mark.parametrize("words, complaint", [
    (["--listen", "127.0.0.1"], "needs --listen ADDR and --peers"),
    (["--listen", "0.0.0.0", "--peers", "127.0.0.2"], "does not name one host"),
    (["--listen", "127.0.0.1", "--peers", "127.0.0.1"], "besides this one"),
    (["--listen", "127.0.0.1", "--peers", "::1"], "not both IPv4 or both IPv6"),
    (["--listen", "127.0.0.1", "--peers", "127.0.0.2", "--mtu", "64K"], "from 68 to 65520")])
def test_bad_usage_is_named(installation, host, words, complaint):
    refused = host.run([installation.weft, "ether", *words])
    assert refused.status == 2
    assert complaint in refused.err
