"""--capture, `weft ps` and `weft top`."""

import json
import os
import re
import signal
from collections import Counter

import pytest

from harness.host import CmListener, TcpListener, succeeded

WIRES = ["local", "roce", "iwarp"]
PINGS = 3


def decode(host, *fields):
    """Payloads are arbitrary bytes, which Wireshark must not take for an upper protocol's."""
    result = succeeded(host.run([
        "tshark", "-n", "-r", "all.pcapng", "--disable-protocol", "rpcordma",
        *(f"-o{protocol}.check_checksum:TRUE" for protocol in ("ip", "udp", "tcp")),
        "-Tfields", "-e_ws.expert.severity", *(f"-e{field}" for field in fields)]))
    rows = [line.split("\t") for line in result.out.splitlines()]
    error = 0x800000
    assert not [row for row in rows if str(error) in row[0]]
    return [row[1:] for row in rows]


def capture_rping(installation, host, wire, address, capturing):
    def side(role):
        return installation.run(["rping", role, "-a", address, "-C", PINGS, "-S", 20000],
                                "--wire", wire, "--mpa-crc",
                                *["--capture=all.pcapng"] * (role in capturing))

    server = host.serve(side("-s"), TcpListener(7174) if wire == "iwarp" else CmListener(7174))
    succeeded(host.run(side("-c")))
    succeeded(server.finish())


SIDES = [("{0.ipv4}", ["-s", "-c"]), ("{0.ipv6}", ["-c"])]


@pytest.mark.parametrize("wire", ["local", "roce"])
@pytest.mark.parametrize("address, capturing", SIDES, ids=["both", "client"])
def test_tshark_decodes_rping_as_roce(installation, host, wire, address, capturing):
    capture_rping(installation, host, wire, address.format(host), capturing)
    rows = decode(host, "infiniband.bth.opcode", "infiniband.mad.attributeid",
                  "infiniband.bth.destqp", "infiniband.bth.psn")
    request, reply, ready = "0x0010", "0x0013", "0x0014"
    assert list(dict.fromkeys(row[1] for row in rows if row[1]))[:3] == [request, reply, ready]
    # On UDP, a busy machine brings retransmissions.
    packets = rows if wire == "local" else set(map(tuple, rows))
    opcodes = Counter(int(row[0]) for row in packets)
    send_only, write_first, write_middle, write_last, read_request = 4, 6, 7, 8, 12
    assert [opcodes[code] for code in (send_only, write_first, write_middle, write_last)] == [
        4 * PINGS, PINGS, 3 * PINGS, PINGS]
    assert opcodes[read_request] >= PINGS


@pytest.mark.parametrize("address, capturing", [*SIDES, ("{0.ipv4}", ["-s"])],
                         ids=["both", "client", "server"])
def test_tshark_decodes_rping_as_iwarp(installation, host, address, capturing):
    capture_rping(installation, host, "iwarp", address.format(host), capturing)
    rows = decode(host, "iwarp_mpa.req", "iwarp_mpa.rep", "iwarp_rdma.opcode",
                  "iwarp_ddp.last_flag", "tcp.analysis.retransmission")
    assert [bool(row[0]) + 2 * bool(row[1]) for row in rows[:5]] == [0, 0, 0, 1, 2]
    assert not any(row[4] for row in rows)
    messages = Counter(int(row[2], 0) for row in rows if row[3] == "1")
    write, read_request, read_response, send = range(4)
    # One more is the empty message that opens the connection.
    assert messages[send] == 4 * PINGS and messages[read_request] == messages[read_response]
    assert messages[write] + messages[read_request] == 2 * PINGS + 1


def test_a_capture_is_whole_after_a_kill_and_replaces_an_old_file(puppet, twins, host):
    succeeded(twins.run("trust_in_datagrams", "--capture=all.pcapng"))
    process = puppet("--capture=all.pcapng", "--link=infiniband")
    assert process.ask("send") == "success"
    assert process.stop().status == -signal.SIGKILL
    ud_send, rc_send, ack = "100", "4", "17"
    assert decode(host, "infiniband.bth.opcode") == [[ud_send]] * 3 + [[rc_send], [ack]]


@pytest.mark.parametrize("words, env, named", [
    (["--capture=absent/file"], {}, "No such file"),
    (["--capture=/dev/null"], {}, "not a regular file"),
    ([], {"WEFT_CAPTURE": "notes"}, "something other than pcapng")])
def test_a_bad_capture_file_is_refused(cli, host, words, env, named):
    host.run(["sh", "-c", "echo precious >notes"])
    result = cli("run", *words, "echo", "ran", **env)
    assert (result.status, result.out) == (2, "") and named in result.err
    assert (host.home / "notes").read_text() == "precious\n"


def listed(cli, *words):
    return json.loads(succeeded(cli("ps", "--json", *words)).out)["processes"]


@pytest.mark.parametrize("wire", WIRES)
def test_ps_lists_the_objects(cli, puppet, wire):
    process = puppet("--wire", wire)
    assert (process.ask("send"), process.ask("post")) == ("success", "0")
    (found,) = listed(cli)
    assert (found["pid"], found["program"], found["port"]) == (process.pid, "twins", "active")
    one, other = sorted(found["queue_pairs"], key=lambda qp: qp["receives"])
    assert (one["receives"], other["receives"], other["receive_depth"]) == (0, 1, 16)
    assert (one["type"], one["state"], one["path"]) == ("RC", "RTS", wire)
    assert one["peer"] and one["peer_qp"] == (None if wire == "iwarp" else other["number"])
    assert [(each["length"], "REMOTE_WRITE" in each["access"]) for each in found["regions"]] == [
        (4096, False), (4096, True)]
    assert sorted(each["state"] for each in found["cm_ids"]) == ["established"] * 2 + ["listening"]
    assert len(found["completion_queues"]) == 2 and found["counters"]["bytes_sent"] >= 4096

    text = succeeded(cli("ps")).out
    assert text.startswith(f"{process.pid} twins: fabric default")
    assert re.search(rf"^  {other['number']:#x} +RC +RTS +{wire} ", text, re.MULTILINE)
    assert process.ask("send") == "success"


def test_ps_picks_by_pid_and_by_fabric(cli, puppet):
    assert listed(cli) == [] and "no process" in succeeded(cli("ps")).err
    first, second = puppet("--fabric=one"), puppet("--fabric=two")
    for words, pids in [([], {first.pid, second.pid}), ([first.pid], {first.pid}),
                        (["--fabric=two"], {second.pid})]:
        assert {each["pid"] for each in listed(cli, *words)} == pids


def test_ps_does_not_wait_for_a_stopped_process(cli, puppet):
    process = puppet()
    os.kill(process.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    assert listed(cli) == [{"pid": process.pid, "responding": False}]
    assert "(not responding)" in succeeded(cli("top", "--count=1", "--interval=10ms")).out


def test_a_programs_name_cannot_drive_the_terminal(cli, puppet):
    name = "a\x1b[2J\x9b\n\tb"
    process = puppet("--check", launcher=["bash", "-c", 'exec -a "$0" "$@"', name])
    assert listed(cli)[0]["program"] == name
    shown = [cli("ps").out, cli("top", "--count=1", "--interval=10ms").out,
             cli("inject", process.pid, "ibv_destroy_cq").out, process.finish().err]
    assert all(r"a\x1b[2J\xc2\x9b\x0a\x09b" in text for text in shown)
    assert all(re.fullmatch(r"[ -~\n]+", text) for text in [*shown, cli("ps", "--json").out])


def test_top_shows_rates_retries_and_errors(installation, cli, puppet, host):
    process = puppet()
    top = host.start([installation.weft, "top", "--interval=20ms", process.pid])
    top.await_output("twins")
    assert process.ask("send") == "success"
    top.await_condition(lambda: re.search(r"twins +2 +[1-9][\d.]*[kM]?B ", top.so_far().out),
                        "a rate")
    succeeded(cli("inject", process.pid, "drop"))
    assert process.ask("send") != "success"
    top.await_condition(lambda: re.search(r" 8( \(\+\d\))? +0 +1\b", top.so_far().out), "errors")
    process.finish()
    succeeded(top.finish())


def test_top_counts_rnrs(cli, twins, host):
    sender = host.start(twins.command("send_without_a_receive"))
    sender.await_condition(
        lambda: any(each["counters"]["rnrs"] for each in listed(cli)), "an RNR")
    assert re.search(r"twins .* 0 +[1-9]\d*( \(\+\d+\))? +0$",
                     cli("top", "--count=1", "--interval=10ms").out, re.MULTILINE)


@pytest.mark.parametrize("words, named", [
    (["top", "--interval=0s"], "--interval is '0s'"), (["top", "--count=x"], "--count is 'x'"),
    (["ps", "--check"], "--check")])
def test_a_bad_option_is_refused(cli, words, named):
    result = cli(*words)
    assert result.status == 2 and named in result.err


def test_an_injected_fault_can_be_removed(cli, puppet):
    process = puppet()
    for spec in ("ibv_post_recv", "all"):
        succeeded(cli("inject", process.pid, "ibv_post_recv"))
        assert process.ask("post") != "0"
        assert "'ibv_post_recv' is removed" in cli("inject", "--remove", process.pid, spec).out
        assert process.ask("post") == "0"
    assert cli("inject", "--remove", process.pid, "drop").status != 0
