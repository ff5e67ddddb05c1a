"""The address and port at which a server sees a bridge's client."""

from contextlib import closing

import pytest

from harness.bridges import WIRES, start_bridge, stop_bridge
from harness.sockets import Sockets, assert_ends

KINDS = ["nfs", "9p", "sdp"]
NULL_CALL = bytes.fromhex("80000028 00000001 00000000 00000002 000186a3 00000003") + bytes(20)
SERVER_PORT, TCP_PORT, RDMA_PORT = 8000, 7001, 7002


def url(scheme, address, port):
    return f"{scheme}://[{address}]:{port}"


class Site:
    """`host` (10.77.0.1) has a server on loopback, and `other` (10.77.0.2) is its neighbour."""

    def __init__(self, installation, host, other):
        self._installation = installation
        self.host = host
        self.other = other
        self._sockets = {each: Sockets(each) for each in (host, other)}
        self._kind = self._listener = None

    def _bridge(self, host, kind, listen, to, options):
        self._kind = kind
        return start_bridge(self._installation, host, kind, listen, to, options)

    def far(self, kind, listen, *options, server="127.0.0.1", host=None):
        self._listener = self._listener or self._sockets[self.host].listen(SERVER_PORT, server)
        return self._bridge(host or self.host, kind, url("rdma", listen, RDMA_PORT),
                            url("tcp", server, SERVER_PORT), options)

    def near(self, host, kind, to, *options, listen="127.0.0.1"):
        return self._bridge(host, kind, url("tcp", listen, TCP_PORT), url("rdma", to, RDMA_PORT),
                            options)

    def connect(self, host, address="127.0.0.1", source=None):
        client = self._sockets[host].connect(TCP_PORT, address, source)
        # An NFS bridge goes no further until it has a call.
        if self._kind == "nfs":
            client.sendall(NULL_CALL)
        return client

    def seen(self):
        _, (address, port) = self._sockets[self.host].accept_from(self._listener)
        assert port >= 1024
        return address

    def close(self):
        for sockets in self._sockets.values():
            sockets.close()


@pytest.fixture
def site(installation, host, add_host):
    with closing(Site(installation, host, add_host())) as result:
        yield result


@pytest.fixture
def afar(network, site):
    """An address of `other` that `host` reaches only by a route."""
    network.configure(site.other, "ip address add 10.99.0.2/32 dev nic0")
    network.configure(site.host, "ip route add 10.99.0.0/24 via 10.77.0.2")
    return "10.99.0.2"


@pytest.mark.parametrize("wire", ["roce", "iwarp"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_neighbour_is_not_seen_on_loopback_nor_given_roots_ports(network, site, kind, wire):
    site.far(kind, "0.0.0.0", "--wire", wire, host=network.administrator(site.host))
    site.near(site.other, kind, "10.77.0.1", "--wire", wire)
    site.connect(site.other, source=("127.0.0.1", 700))
    assert site.seen() == "10.77.0.1"


@pytest.mark.parametrize("listen, reached, server, seen", [
    ("::", "fd77::1", "::1", "fd77::1"),
    ("::", "10.77.0.1", "127.0.0.1", "10.77.0.1"),
    ("fd77::1", "fd77::1", "127.0.0.1", "10.77.0.1"),
    ("10.77.0.1", "10.77.0.1", "::1", "fd77::1"),
    ("::", "fe80::1:1%nic0", "::1", "fd77::1")])
def test_that_holds_in_and_between_both_families(site, listen, reached, server, seen):
    site.far("sdp", listen, server=server)
    site.near(site.other, "sdp", reached)
    site.connect(site.other)
    assert site.seen() == seen


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_tcp_neighbour_is_seen_at_the_address_that_it_reached(network, site, kind, wire):
    network.configure(site.host, "ip address add 10.77.0.101/24 dev nic0")
    site.far(kind, "0.0.0.0", "--wire", wire)
    site.near(site.host, kind, "10.77.0.1", "--wire", wire, listen="0.0.0.0")
    site.connect(site.other, "10.77.0.101")
    assert site.seen() == "10.77.0.101"


def test_a_neighbour_gains_no_address_on_another_subnet(network, site):
    network.configure(site.host, "ip address add 10.66.0.1/24 dev nic0")
    network.configure(site.other, "ip route add 10.66.0.0/24 via 10.77.0.1")
    site.far("sdp", "0.0.0.0")
    site.near(site.other, "sdp", "10.66.0.1")
    site.connect(site.other)
    assert site.seen() == "10.77.0.1"


@pytest.mark.parametrize("kind", KINDS)
def test_a_client_on_loopback_is_seen_there(site, kind):
    site.far(kind, "0.0.0.0")
    site.near(site.host, kind, "127.0.0.1")
    site.connect(site.host)
    assert site.seen() == "127.0.0.1"


@pytest.mark.parametrize("kind", KINDS)
def test_an_rdma_client_from_afar_is_refused_until_an_address_is_lent(site, afar, kind):
    far = site.far(kind, "10.77.0.1")
    site.near(site.other, kind, "10.77.0.1", "--source", afar)
    assert_ends(site.connect(site.other))
    log = stop_bridge(far)
    assert f"client {afar}:" in log and "refused" in log and "--source" in log
    site.far(kind, "10.77.0.1", "--source", "127.0.0.1")
    site.connect(site.other)
    assert site.seen() == "127.0.0.1"


def test_so_is_a_tcp_client(site, afar):
    site.far("sdp", "10.77.0.1")
    near = site.near(site.host, "sdp", "10.77.0.1", listen="10.77.0.1")
    assert_ends(site.connect(site.other, "10.77.0.1", (afar, 0)))
    assert "none of this host's subnets" in stop_bridge(near)
    site.near(site.host, "sdp", "10.77.0.1", "--source", "10.77.0.1", listen="10.77.0.1")
    site.connect(site.other, "10.77.0.1", (afar, 0))
    assert site.seen() == "10.77.0.1"


def test_loopback_does_not_stand_in_for_a_family_that_the_interface_lacks(network, site):
    network.configure(site.host, "ip address delete fd77::1/64 dev nic0")
    far = site.far("sdp", "10.77.0.1", server="::1")
    site.near(site.other, "sdp", "10.77.0.1")
    assert_ends(site.connect(site.other))
    assert "no address of the server's kind" in stop_bridge(far)
