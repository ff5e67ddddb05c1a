"""Routes, neighbours, ICMP and MTUs. Every address here lies behind the test's own bridge."""

import pytest

from harness.host import CmListener, TcpListener
from harness.routes import TRAFFIC_CLASS, facts, timed_facts

FAMILIES = pytest.mark.parametrize("family", ["ipv4", "ipv6"])
ABSENT = {"ipv4": "10.77.0.99", "ipv6": "fd77::99"}
FAR = {"ipv4": "10.89.0.2", "ipv6": "fd89::2"}
TIMED_OUT = {"event": "RDMA_CM_EVENT_ADDR_ERROR", "status": "ETIMEDOUT"}


@pytest.fixture
def routes(weft, installation):
    return lambda *words, options=(): weft.command(
        [installation.helper("routes"), *words], options, traffic=False)


@pytest.fixture
def far(network, host, add_host):
    """A host at FAR, which `host` reaches only by a router."""
    router, far = add_host(), add_host()
    # The subnets share the bridge, so the router must not tell of the short cut.
    network.configure(
        router, "ip address add 10.89.0.1/24 dev nic0", "ip address add fd89::1/64 dev nic0 nodad",
        "cd /proc/sys/net", "echo 1 | tee ipv4/ip_forward ipv6/conf/all/forwarding")
    for end in (host, far):
        network.configure(end, "echo 0 | tee /proc/sys/net/ipv*/conf/*/accept_redirects")
    network.configure(
        far, "ip address flush dev nic0 scope global", f"ip address add {FAR['ipv4']}/24 dev nic0",
        f"ip address add {FAR['ipv6']}/64 dev nic0 nodad",
        "ip route add default via 10.89.0.1", "ip route add default via fd89::1")
    network.configure(host, f"ip route add default via {router.ipv4}",
                      f"ip route add default via {router.ipv6}")
    return far


@pytest.fixture
def resolve(routes, host):
    return lambda address, timeout_ms=20_000, **how: host.run(
        routes("resolve", "any", address, timeout_ms, **how))


def connect(routes, client, server, address, source="any"):
    """Gives what each side says of its path."""
    serving = server.serve(routes("accept", address), CmListener(7471))
    results = client.run(routes("connect", source, address)), serving.finish()
    assert not any("weft:" in result.text for result in results)
    return [facts(result) for result in results]


@pytest.mark.parametrize("family, wire", [("ipv4", "auto"), ("ipv6", "auto"), ("ipv4", "iwarp")])
def test_only_a_host_that_answers_resolves(resolve, host, other, family, wire):
    options = ["--wire", wire]
    present = resolve(getattr(other, family), options=options)
    assert facts(present) == {"source": getattr(host, family)}
    absent = resolve(ABSENT[family], 300, options=options)
    found, milliseconds = timed_facts(absent)
    assert found == TIMED_OUT and milliseconds >= 300
    assert ABSENT[family] in absent.err


def test_a_link_local_address_resolves_on_its_link(routes, resolve, host, other):
    assert facts(resolve("fe80::1:2%nic0"))["source"].startswith("fe80::1:1")
    assert timed_facts(host.run(routes("rtr", "fe80::1:1", "fe80::1:2")))[0]["error"] == "0"


def test_behind_a_router_it_is_the_router_that_must_answer(resolve, network, host, other):
    network.configure(host, f"ip route add 10.89.0.0/24 via {other.ipv4}",
                      f"ip route add 10.90.0.0/24 via {ABSENT['ipv4']}",
                      f"ip route add 10.91.0.0/24 via inet6 {other.ipv6}")
    for address in ("10.89.0.9", "10.91.0.9"):
        assert facts(resolve(address)) == {"source": host.ipv4}
    assert timed_facts(resolve("10.90.0.9", 300))[0] == TIMED_OUT


def test_a_link_without_arp_resolves(resolve, network, host):
    network.configure(host, "ip link set nic0 arp off")
    assert facts(resolve(ABSENT["ipv4"])) == {"source": host.ipv4}


@FAMILIES
@pytest.mark.parametrize("route, error", [
    (None, "ENETUNREACH"), ("unreachable", "EHOSTUNREACH"), ("prohibit", "EACCES")])
def test_without_a_route_the_call_itself_fails(resolve, network, host, family, route, error):
    if route:
        network.configure(host, f"ip route add {route} {FAR[family]}")
    result = resolve(FAR[family])
    assert timed_facts(result)[0] == {"error": error}
    assert "cannot be reached" in result.err


def test_an_address_vector_is_refused_as_by_linux(routes, host):
    cases = [(host.ipv4, ABSENT["ipv4"], "ETIMEDOUT", "does not answer ARP"),
             (host.ipv6, ABSENT["ipv6"], "ETIMEDOUT", "does not answer neighbour discovery"),
             (host.ipv4, FAR["ipv4"], "ETIMEDOUT", "no route"),
             (host.ipv6, FAR["ipv6"], "ENETUNREACH", "unreachable"),
             (host.ipv4, host.ipv6, "EINVAL", "both must be IPv4"),
             (host.ipv4, "::", "EINVAL", "has not been set")]
    started = [(host.start(routes(verb, source, destination)), error, cause)
               for verb in ("rtr", "handle") for source, destination, error, cause in cases]
    for process, error, cause in started:
        found, milliseconds = timed_facts(process.finish())
        assert found == {"error": error} and cause in process.finish().err
        assert error != "ETIMEDOUT" or milliseconds >= 1000


@FAMILIES
def test_a_host_that_runs_nothing_rejects(routes, host, other, family):
    found, _ = timed_facts(host.run(routes("connect", "any", getattr(other, family))))
    assert found == {"event": "RDMA_CM_EVENT_REJECTED", "status": "8"}


@pytest.mark.parametrize("family, address", [("ipv4", "10.90.0.9"), ("ipv6", "fd90::9")])
def test_a_router_without_a_route_ends_the_attempt(routes, host, far, family, address):
    found, _ = timed_facts(host.run(routes("connect", "any", address)))
    assert found == {"event": "RDMA_CM_EVENT_UNREACHABLE", "status": "ENETUNREACH"}


@FAMILIES
def test_the_source_chooses_the_route(routes, network, host, far, family):
    ip, source = f"ip -{family[-1]}", getattr(host, family)
    router = network.configure(host, f"{ip} route show default").split()[2]
    network.configure(host, f"{ip} route delete default",
                      f"{ip} route add default via {router} mtu 2200 hoplimit 17 table 100",
                      f"{ip} rule add from {source} table 100")
    path = {"class": TRAFFIC_CLASS, "mtu": "2048", "record_mtu": "2048"}
    assert connect(routes, host, far, FAR[family], source) == [
        {"hops": "17", **path}, {"hops": "64", **path}]
    assert facts(host.run(routes("rtr", source, FAR[family])))["hops"] == "17"


def test_a_queue_pair_that_asks_for_one_hop_crosses_a_router(weft, host, far):
    command = ["ibv_rc_pingpong", "-g", 1, "-e", "-n", 5]
    for side in weft.pair(command, [*command, host.ipv4], TcpListener(18515), client_host=far):
        assert "5 iters in" in side.out


@FAMILIES
def test_a_datagram_shows_the_header_that_arrived(routes, host, far, family):
    receiver = far.start(routes("receive"))
    receiver.await_output("\n")
    number = receiver.so_far().out.strip().removeprefix("qp=")
    facts(host.run(routes("send", getattr(host, family), FAR[family], number)))
    assert facts(receiver.finish()) == {"qp": number, "class": TRAFFIC_CLASS, "hops": "8"}


@pytest.mark.parametrize("smaller", ["server", "client"])
def test_the_smaller_mtu_binds_both_ends(weft, routes, network, host, other, smaller):
    network.configure(host if smaller == "server" else other, "ip link set nic0 mtu 1500")
    for side in connect(routes, other, host, host.ipv4):
        assert side["mtu"] == side["record_mtu"] == "1024"
    command = ["rping", "-a", host.ipv4, "-C", 2, "-S", 20_000, "-V"]
    weft.pair([*command, "-s"], [*command, "-c"], CmListener(7174), client_host=other)
