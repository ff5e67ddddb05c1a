"""--trace, its file for Perfetto, and what a capture says of requests."""

import json
import os
import re

import pytest

from harness.host import CmListener, TcpListener, succeeded


def test_a_request_is_shown_from_its_post_to_its_completion(twins):
    lines = succeeded(twins.run("buffer_changed fixed", "--trace")).err
    for pattern in (
            r"ibv_reg_mr\(pd \d+\) = mr .*lkey=0x",
            r"rdma_get_cm_event\(.*\) = RDMA_CM_EVENT_ESTABLISHED on id \d+, status=0",
            r"ibv_post_send\(qp 0x\w+, \{.*IBV_WR_SEND.* signaled\}\) = 0",
            r"ibv_poll_cq\(cq \d+\) = \{.*IBV_WC_SUCCESS.* after \d+ us\}"):
        assert re.search(rf"^weft: twins\[\d+\] [\d.]+ {pattern}", lines, re.M), lines
    assert lines.count("ibv_poll_cq") == 1


def test_a_failure_shows_its_errno(twins):
    result = twins.run("wrong_goto fixed", "--trace", "--fault", "ibv_create_cq:errno=EPERM")
    assert re.search(r"ibv_create_cq\(.*\) = EPERM\n", result.err)


@pytest.mark.parametrize("words, calls", [
    ("post", {"ibv_post_recv", "ibv_post_send"}),
    ("post, poll,!recv", {"ibv_post_send", "ibv_poll_cq"})])
def test_the_filter(twins, words, calls):
    result = succeeded(twins.run("buffer_changed fixed", "--trace-filter", words))
    assert set(re.findall(r" (\w+)\(", result.err)) == calls


def slices_around(event, events):
    return [each["name"] for each in events if each["ph"] == "X" and each["tid"] == event["tid"]
            and each["ts"] < event["ts"] < each["ts"] + each["dur"]]


@pytest.mark.parametrize("options, tail, head", [
    ("--wire local", "ibv_post_send", "ibv_poll_cq"),
    ("--wire iwarp", "ibv_post_send", "ibv_poll_cq"),
    ("--trace-filter reg_mr", "send", "receive")])
def test_the_file_has_an_arrow_from_each_send_to_its_receive(twins, installation, host, options,
                                                             tail, head):
    party = f"{twins.program} both_send_first fixed"
    script = f"{party} & read go; SERVER=127.0.0.1 {party}; wait"
    command = installation.run(["sh", "-c", script], "--trace-file", "trace.json", *options.split())
    process = host.start(command, interactive=True)
    listener = (TcpListener if "iwarp" in options else CmListener)(7471)
    process.await_condition(lambda: listener.exists(host.tables), "the listener")
    assert succeeded(process.finish()).err == ""
    events = json.loads((host.home / "trace.json").read_text())
    starts, ends = ({each["id"]: each for each in events if each["ph"] == phase} for phase in "sf")
    assert len(starts) == 2 and starts.keys() == ends.keys()
    for key, start in starts.items():
        assert start["pid"] != ends[key]["pid"] and start["ts"] < ends[key]["ts"]
        assert slices_around(start, events) == [tail] and slices_around(ends[key], events) == [head]
    assert (host.home / "trace.json").stat().st_mode & 0o77 == 0


def test_a_file_of_another_kind_is_left_alone(cli, host):
    succeeded(host.run(["sh", "-c", "echo precious >notes"]))
    assert cli("run", "--trace-file", "notes", "true").status == 2
    assert (host.home / "notes").read_text() == "precious\n"


def test_a_capture_goes_to_a_fifo_with_the_wr_id_of_each_packet(installation, host):
    succeeded(host.run(["mkfifo", "live"]))
    reader = host.start(["tshark", "-n", "-l", "-r", "live", "-T", "fields", "-e", "frame.comment"])
    server = 'ibv_rc_pingpong -g 1 -n 2 -s 64'
    script = f"{server} & read go; {server} 127.0.0.1; wait"
    process = host.start(
        installation.run(["sh", "-c", script], "--capture", "live"), interactive=True)
    process.await_condition(lambda: TcpListener(18515).exists(host.tables), "the listener")
    succeeded(process.finish())
    assert succeeded(reader.finish()).out.count("wr_id 0x2") == 4
    assert os.listdir(host.home) == ["live"]
