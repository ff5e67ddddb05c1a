"""Stock programs and the suite's own, with Weft on one side and Linux's rxe on the other."""

import os
import signal
import subprocess

import pytest

from harness.guest import emulator_pid
from harness.host import CmListener, TcpListener, succeeded
from harness.perftest import assert_measured
from harness.routes import TRAFFIC_CLASS, facts, timed_facts

DRIVERS = ["rxe"]
EXCHANGE = TcpListener(18515)
IPV4_GID = 1
PORT = 7471
FAMILIES = pytest.mark.parametrize("family", ["address", "address6"], ids=["ipv4", "ipv6"])


@FAMILIES
def test_rping(sides, family):
    command = ["rping", "-a", getattr(sides.server, family), "-C", 10, "-S", 20_000, "-v", "-V"]
    for side in sides.pair([*command, "-s"], [*command, "-c"], CmListener(7174)):
        assert side.out.count("ping data: rdma-ping-") == 10


@pytest.mark.parametrize("program, listener", [
    ("ucmatose", CmListener(7471)), ("udaddy", CmListener(7174, "udp"))],
    ids=["ucmatose", "udaddy"])
def test_cm_example(sides, program, listener):
    for side in sides.pair([program], [program, "-s", sides.server.address], listener):
        assert "data transfers complete" in side.out
        assert "return status 0" in side.out


@pytest.mark.parametrize("kind", ["rc", "uc", "ud"])
def test_pingpong(sides, kind):
    command = [f"ibv_{kind}_pingpong", "-g", IPV4_GID, "-c", "-n", 50]
    for side in sides.pair(command, [*command, sides.server.address], EXCHANGE):
        assert "50 iters in" in side.out
        assert "invalid data" not in side.text


@pytest.mark.parametrize("measure", ["lat", "bw"])
@pytest.mark.parametrize("verb", ["send", "write", "read", "atomic"])
def test_perftest(sides, verb, measure):
    command = [f"ib_{verb}_{measure}", "-x", IPV4_GID, "-F", "-n", 50]
    if verb in ("read", "atomic"):
        command += ["--outs", 16]  # each side adopts the other's depth, and rxe's default is 128
    _, client = sides.pair(command, [*command, sides.server.address], EXCHANGE)
    assert_measured(client, 50)


def test_sends_writes_reads_and_atomics_carry_the_right_bytes(sides, installation):
    script = rf"printf 'connect {PORT} 18\nrun {PORT} 28\nclose {PORT}\n' | $0 $1"
    server, client = sides.pair(
        [installation.helper("stream_server"), sides.server.address, PORT],
        ["sh", "-c", script, installation.helper("stream_client"), sides.server.address],
        CmListener(PORT))
    assert client.out.split() == ["success"] * 3
    assert "rounds 28\n" in server.out


def test_a_reject_with_private_data_and_receiver_not_ready(sides, installation):
    commands = [[installation.helper("refusals"), role, sides.server.address, PORT]
                for role in ("server", "client")]
    server, client = sides.pair(*commands, CmListener(PORT), explained=True)
    assert client.out.splitlines() == [
        "rejected with reason 28: not today", "hasty: RNR retry counter exceeded",
        "patient: success"]
    assert server.out == "received 10000\n"


def test_linux_waits_for_a_stopped_process(ours, linux, installation):
    server = ours.serve([installation.helper("stream_server"), ours.address, PORT],
                        CmListener(PORT))
    client = linux.start(["sh", "-c", rf"""
        mkfifo /dev/shm/go
        (printf 'connect {PORT} 18\nrun {PORT} 1\n'; cat /dev/shm/go) | $0 {ours.address}
        """, installation.helper("stream_client")])
    client.await_output("success\nsuccess")
    os.kill(server.pid, signal.SIGSTOP)
    succeeded(linux.start(["sh", "-c", rf"""
        naks() {{ cat /sys/class/infiniband/*/ports/1/hw_counters/rcvd_rnr_err; }}
        enough=$(($(naks) + 10))
        printf 'run {PORT} 7\nclose {PORT}\n' >/dev/shm/go
        until [ $(naks) -ge $enough ]; do sleep 0.2; done
        """]).finish())
    os.kill(server.pid, signal.SIGCONT)
    assert succeeded(client.finish()).out.split() == ["success"] * 4
    assert "rounds 8\n" in succeeded(server.finish()).out


def test_linux_hears_that_a_process_was_killed(ours, linux):
    rping = ["stdbuf", "-oL", "rping", "-a", linux.address, "-v"]
    server = linux.serve([*rping, "-s"], CmListener(7174))
    client = ours.start([*rping, "-c"])
    client.await_output("ping data")
    client.stop()
    server.await_output("DISCONNECT EVENT")


def test_multicast(sides):
    def mckey(side, *role):
        return side.start(["stdbuf", "-oL", "mckey", "-m", "239.1.2.3", "-b", side.address, *role])

    receiver = mckey(sides.server)
    receiver.await_output("joined dgid")
    for process in (mckey(sides.client, "-s"), receiver):
        result = succeeded(process.finish())
        assert "data transfers complete" in result.out and "weft:" not in result.text


@pytest.fixture
def routes(installation):
    return lambda *words: [installation.helper("routes"), *words]


@FAMILIES
def test_a_datagram_keeps_its_traffic_class_and_hop_limit(sides, linux, routes, family):
    receiver = sides.server.start(routes("receive"))
    receiver.await_output("\n")
    number = receiver.so_far().out.strip().removeprefix("qp=")
    ends = (getattr(side, family) for side in (sides.client, sides.server))
    facts(sides.client.start(routes("send", *ends, number)).finish())
    # Unlike mlx5, rxe gives an address handle the hop limit of the route.
    assert facts(receiver.finish()) == {
        "qp": number, "class": TRAFFIC_CLASS, "hops": "64" if sides.client is linux else "9"}


@pytest.mark.parametrize("verb", ["resolve", "rtr", "handle"])
def test_what_cannot_be_reached_fails_alike(ours, linux, routes, verb):
    """Neither side has a default route, and their link leads nowhere else."""
    def outcomes(side):
        ends = [(side.address, "10.77.0.99"), (side.address6, "fd77::99"),
                (side.address, "10.99.0.1"), (side.address6, "fd99::1")]
        if verb == "resolve":
            ends = [("any", destination, 500) for _, destination in ends]
        else:
            ends.append((side.address, side.address6))
        started = [side.start(routes(verb, *words)) for words in ends]
        return [timed_facts(process.finish())[0] for process in started]

    assert outcomes(ours) == outcomes(linux)


def test_linux_is_rejected_if_its_mtu_is_too_large(ours, linux, routes):
    route = ["nsenter", "--target", str(emulator_pid()), "--net", "ip", "route"]
    subprocess.run([*route, "add", linux.address, "dev", "tap0", "mtu", "1500"], check=True)
    try:
        ours.serve(routes("accept", ours.address), CmListener(PORT))
        found, _ = timed_facts(linux.start(routes("connect", "any", ours.address)).finish())
    finally:
        subprocess.run([*route, "delete", linux.address], check=True)
    assert found == {"event": "RDMA_CM_EVENT_REJECTED", "status": "26"}
