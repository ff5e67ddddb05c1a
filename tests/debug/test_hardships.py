"""Packet faults, events and `weft inject`."""

import json
import os
import signal

import pytest

from harness.host import CmListener, TcpListener, succeeded

IB = ["local", "roce"]
ALL = [*IB, "iwarp"]
RETRIES_EXCEEDED = "transport retry counter exceeded"
FLUSHED = "Work Request Flushed Error"

# The fault, where it can happen, the scenario, and what the mistake prints.
HARDSHIPS = [
    ("drop:nth=6", ["local"], "no_retries", ""),
    ("delay:by=20ms,after=3", IB, "sleep_for_a_write", ""),
    ("delay:by=20ms,after=1", ["iwarp"], "sleep_for_a_write", ""),
    ("completion:status=IBV_WC_REM_ACCESS_ERR,nth=3", ALL, "failure_ignored",
     "message 2: remote access error\n"),
    ("completion:status=LOC_LEN_ERR,queue=recv,nth=2", ALL, "failure_ignored",
     "message 1: local length error\n"),
    ("qp-error:after=3", IB, "failure_ignored", f"message 1: {FLUSHED}\n"),
    ("qp-error:after=2", ["iwarp"], "failure_ignored", None),
    ("reset:after=2", ["iwarp"], "failure_ignored", None),
    ("address-change:after=2", ALL, "address_change", "RDMA_CM_EVENT_ADDR_CHANGE\n"),
    ("device-removal:after=2", ALL, "device_removal", "RDMA_CM_EVENT_DEVICE_REMOVAL\n"),
]


def survives(twins, scenario, *options):
    result, report = twins.check(scenario, *options)
    assert report["findings"] == [] and all(fault["fired"] for fault in report["faults"])
    return succeeded(result)


@pytest.mark.parametrize("fault, wire, scenario, output", [
    (fault, wire, scenario, output) for fault, wires, scenario, output in HARDSHIPS
    for wire in wires])
def test_a_fault_shows_a_mistake_and_its_twin_survives(twins, fault, wire, scenario, output):
    options = ["--wire", wire, "--fault", fault]
    # A delay only has to be long for the mistake, which does not wait for it.
    result = twins.run(scenario, *(word.replace("=20ms", "=1000s") for word in options))
    assert result.status == 1 and output in (None, result.out)
    survives(twins, f"{scenario} fixed", *options)


@pytest.mark.parametrize("wire", IB)
@pytest.mark.parametrize("fault, garbled", [
    ("duplicate:nth=2", "abbc"), ("reorder:nth=2,by=1000s", "acbd")])
def test_datagrams_come_twice_or_out_of_order(twins, wire, fault, garbled):
    options = ["--wire", wire, "--fault", fault]
    assert twins.run("trust_in_datagrams", *options).out == f"{garbled}\n"
    assert survives(twins, "trust_in_datagrams fixed", *options).out == "abcd\n"


def test_a_packet_that_nothing_overtakes_comes_in_the_end(twins):
    assert survives(twins, "trust_in_datagrams", "--fault=reorder:nth=4").out == "abcd\n"


@pytest.mark.parametrize("wire", ALL)
def test_the_port_goes_down_and_comes_back(twins, wire):
    assert twins.run("port_outage", "--wire", wire, "--fault=port-down:after=2").status == 1
    survives(twins, "port_outage fixed", "--wire", wire, "--fault=port-down:after=2,for=20ms")


def test_a_datagram_fails_with_a_chosen_status(twins):
    assert survives(twins, "failed_datagram", "--fault=completion:status=FATAL_ERR").out == (
        "fatal error\n")


def test_the_port_can_be_down_from_the_start(cli):
    assert "PORT_DOWN" in succeeded(cli("run", "--fault=port-down", "ibv_devinfo")).out


def test_events_come_at_their_times_in_an_idle_process(installation, host):
    faults = ["--fault=port-up:at=200ms", "--fault=port-down:at=20ms"]
    watcher = host.start(installation.run(["ibv_asyncwatch"], *faults))
    watcher.await_output("IBV_EVENT_PORT_ACTIVE")
    assert watcher.so_far().out.index("PORT_ERR") < watcher.so_far().out.index("PORT_ACTIVE")


def test_rc_pingpong_survives_two_percent_loss_on_the_local_link(installation, host):
    def side(name, *words):
        return installation.run(["ibv_rc_pingpong", "-g", 1, "-c", "-n", 100, *words],
                                "--wire=local", "--fault=drop:p=0.02", "--seed=1", "--report", name)

    server = host.serve(side("server.json"), TcpListener(18515))
    for result in (host.run(side("client.json", host.ipv4)), server.finish()):
        assert "100 iters in" in succeeded(result).out and "invalid data" not in result.text
    for name in ("server.json", "client.json"):
        assert json.loads((host.home / name).read_text())["faults"][0]["fired"]


def test_the_last_ack_of_a_peer_that_leaves_is_not_lost(installation, host):
    """The server gets one message, sends one, and then gets that ACK."""
    command = ["ibv_rc_pingpong", "-g", 1, "-n", 1, "-s", 8]
    server = host.serve(installation.run(command, "--fault=drop:nth=2"), TcpListener(18515))
    succeeded(host.run(installation.run([*command, host.ipv4])))
    assert "has hit its first packet" in succeeded(server.finish()).err


@pytest.mark.parametrize("wire", IB)
def test_rping_validates_its_data_through_every_packet_fault(installation, host, wire):
    def side(role):
        faults = "duplicate:p=0.1;reorder:p=0.05,by=1ms;delay:p=0.02,by=1ms;drop:nth=20"
        return installation.run(["rping", role, "-a", host.ipv4, "-C", 10, "-S", 20000, "-V"],
                                "--wire", wire, "--fault", faults, "--seed=3")

    server = host.serve(side("-s"), CmListener(7174))
    for result in (host.run(side("-c")), server.finish()):
        assert "never fired" not in succeeded(result).err


@pytest.mark.parametrize("wire", ALL)
def test_an_event_is_injected(cli, puppet, wire):
    process = puppet("--wire", wire)
    assert process.ask("send") == "success"
    assert succeeded(cli("inject", process.pid, "qp-error")).out == (
        f"{process.pid} twins: 'qp-error' has fired\n")
    assert process.ask("event") == "local work queue catastrophic error"
    assert process.ask("send") == FLUSHED
    succeeded(process.finish())


def test_a_call_fault_is_injected_through_a_supervisor(cli, puppet):
    process = puppet("--check")
    result = cli("inject", process.pid, "ibv_post_recv:nth=2,errno=EPERM;ibv_create_ah")
    assert f"{process.rdma_pid} twins: 'ibv_create_ah' is armed" in succeeded(result).out
    assert [process.ask("post") for _ in range(3)] == ["0", "1", "0"]
    assert "the fault 'ibv_create_ah' never fired" in succeeded(process.finish()).err


@pytest.mark.parametrize("fault", ["drop", "port-down"])
def test_an_injected_fault_also_stops_writes_that_had_a_lease(cli, puppet, fault):
    process = puppet()
    assert [process.ask("write") for _ in range(3)] == ["success"] * 3
    succeeded(cli("inject", process.pid, fault))
    assert process.ask("write") == RETRIES_EXCEEDED


def test_a_connection_outlives_an_outage(cli, puppet):
    process = puppet()
    succeeded(cli("inject", process.pid, "port-down"))
    succeeded(cli("inject", process.pid, "port-up"))
    assert [process.ask(line) for line in ("event", "event", "send")] == [
        "port error", "port active", "success"]


def test_a_fault_can_name_one_queue_pair(cli, puppet):
    def states():
        (listed,) = json.loads(cli("ps", "--json").out)["processes"]
        return {qp["number"]: qp["state"] for qp in listed["queue_pairs"]}

    process = puppet()
    chosen, spared = states()
    succeeded(cli("inject", process.pid, f"qp-error:qp={chosen:#x}"))
    assert states() == {chosen: "ERR", spared: "RTS"}


@pytest.mark.parametrize("pid, spec, status, named", [
    (None, "dorp", 2, "not 'dorp'"),
    (None, "drop:process=1", 2, "'process'"),
    (None, "reset", 1, "needs --wire iwarp"),
    (None, "qp-error:qp=5", 1, "no QP 0x5"),
    ("self", "drop", 1, "'self' is not a PID"),
    (2**30, "drop", 1, "there is no process")])
def test_a_bad_injection_is_refused(cli, puppet, pid, spec, status, named):
    process = puppet()
    result = cli("inject", pid or process.pid, spec)
    assert result.status == status and named in result.err
    assert process.ask("send") == "success"


def test_a_process_without_the_device_is_refused(cli, host):
    result = cli("inject", host.start(["sleep", "1000"]).pid, "drop")
    assert result.status == 1 and "has a device open" in result.err


def test_a_stopped_process_takes_the_fault_later(cli, puppet):
    process = puppet()
    os.kill(process.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    assert "is not responding" in cli("inject", process.pid, "port-down").err
    os.kill(process.pid, signal.SIGCONT)
    assert process.ask("event") == "port error"
