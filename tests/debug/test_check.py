"""--check, --report and suppressions."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness.host import TcpListener
from harness.middleware import UCX

FINDINGS = 66
BAD_USAGE = 2

# The scenario, and the kind, call and object of its one finding, with part of the message.
ON_CONNECTIONS = [
    ("cq_before_its_qp", "wrong-order", "ibv_destroy_cq", "completion queue", "used by QP 0x"),
    ("id_before_its_qp", "wrong-order", "rdma_destroy_id", "rdma_cm id", "still has QP 0x"),
    ("double_destroy", "double-destroy", "ibv_dealloc_pd", "protection domain", "already"),
    ("post_after_destroy", "use-after-destroy", "ibv_post_recv", "queue pair", "already"),
    ("buffer_changed", "buffer-changed", "ibv_poll_cq", "memory region", "64 bytes of IBV_WR_SEND"),
    ("unsignaled_buffer_changed", "buffer-changed", "ibv_poll_cq", "memory region", "RDMA_WRITE"),
    ("deregistered_under_a_receive", "region-in-use", "ibv_dereg_mr", "memory region", "receive"),
    ("unmapped_under_a_receive", "unmapped", "ibv_poll_cq", "memory region", "the receive"),
    ("unmapped_under_a_send", "unmapped", "ibv_poll_cq", "memory region", "RDMA_WRITE"),
    ("overlapping_receives", "overlapping-receives", "ibv_post_recv", "queue pair", "28 bytes"),
    ("one_buffer_for_two_receives", "overlapping-receives", "ibv_post_recv", "queue pair", "0x1"),
    ("rkey_as_lkey", "wrong-key", "ibv_post_send", "memory region", "rkey as its lkey"),
    ("small_cq", "small-cq", "ibv_post_send", "completion queue", "5 requests are outstanding"),
    ("never_signaled", "never-signaled", "ibv_post_send", "queue pair", "room for 5 sends"),
]
OTHERS = [
    ("leak_at_close", "leak", "ibv_close_device", "protection domain", "never destroyed"),
    ("leak_in_child", "leak", "ibv_close_device", "protection domain", "never destroyed"),
    ("leak_of_a_synchronous_id", "leak", "exit", "rdma_cm id", "never destroyed"),
    ("channel_before_its_id", "wrong-order", "rdma_destroy_event_channel", "rdma_cm event channel",
     "still used by the rdma_cm id"),
    ("poll_after_close", "use-after-destroy", "ibv_poll_cq", "completion queue", "already"),
    ("destroy_of_null", "bad-handle", "ibv_destroy_cq", "completion queue", "is null"),
    ("mistake_during_dlopen", "bad-handle", "ibv_destroy_cq", "completion queue", "is null"),
    ("datagram_buffer_reused", "buffer-changed", "ibv_poll_cq", "memory region", "IBV_WR_SEND"),
    ("deregistered_under_a_send", "region-in-use", "ibv_dereg_mr", "memory region", "IBV_WR_SEND"),
    ("deregistered_under_a_shared_receive", "region-in-use", "ibv_dereg_mr", "memory region",
     "is still posted"),
]
WIRES = ["local", "roce", "iwarp"]


def assert_clean(twins, scenario, *options):
    result, report = twins.check(scenario, *options)
    assert (result.status, result.err, report["findings"]) == (0, "", [])


def stack(finding, role):
    return next(each for each in finding["stacks"] if each["role"] == role)


def source_of(frame):
    return Path(frame["file"]).read_text().splitlines()[frame["line"] - 1]


@pytest.mark.parametrize("wire, case", [
    *((wire, case) for wire in WIRES for case in ON_CONNECTIONS),
    *(("local", case) for case in OTHERS)], ids=lambda each: each if each in WIRES else each[0])
def test_a_mistake_is_found_and_its_twin_is_clean(twins, wire, case):
    scenario, kind, call, subject, words = case
    result, report = twins.check(scenario, "--wire", wire)
    assert (result.status, report["status"]) == (FINDINGS, 0)
    (finding,) = report["findings"]
    assert (finding["kind"], finding["call"], finding["object"]) == (kind, call, subject)
    assert words in finding["message"] and f"{kind}: {call}: {finding['message']}" in result.err
    for trace in finding["stacks"]:
        assert trace["call"] in source_of(trace["frames"][0])
        assert trace["frames"][-1]["function"] == "main"
    assert_clean(twins, f"{scenario} fixed", "--wire", wire)


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("scenario", [
    "lkey_of_replaced_pages", "rkey_of_replaced_pages", "receive_into_replaced_pages"])
def test_a_key_that_outlives_its_pages_is_found(twins, wire, scenario):
    result, report = twins.check(scenario, "--wire", wire)
    assert (result.status, report["status"]) == (FINDINGS, 0)
    (finding,) = report["findings"]
    assert (finding["kind"], finding["object"]) == ("unmapped", "memory region")
    assert "64 bytes" in finding["message"] and "unmapped or replaced" in finding["message"]
    assert stack(finding, "created")["call"] == "ibv_reg_mr"
    assert_clean(twins, f"{scenario} fixed", "--wire", wire)


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("scenario, kind, culprit", [
    ("send_buffer_freed", "buffer-freed", "free"),
    ("read_target_freed_at_a_timeout", "buffer-freed", "free"),
    ("receive_buffer_grown", "buffer-freed", "realloc"),
    ("receive_cleared_after_its_post", "receive-changed", None),
    ("send_from_a_frame_that_returns", "stack-buffer", None)])
def test_a_misused_buffer_is_found_with_the_stack_of_its_post(twins, wire, scenario, kind, culprit):
    _, report = twins.check(scenario, "--wire", wire)
    finding = report["findings"][0]
    assert finding["kind"] == kind
    posted = stack(finding, "posted")
    assert posted["call"] in source_of(posted["frames"][0])
    assert any(scenario in frame["function"] for frame in posted["frames"])
    if culprit:
        assert finding["call"] == culprit
        assert f"std::{culprit}(" in source_of(stack(finding, "found")["frames"][0])
    assert_clean(twins, f"{scenario} fixed", "--wire", wire)


@pytest.mark.parametrize("mtu", [1500])
def test_a_path_mtu_above_the_ports_is_found(installation, host):
    def checked(*words):
        return installation.run(["ibv_rc_pingpong", "-g", "1", "-m", "4096", *words], "--check")

    host.serve(checked(), TcpListener(18515))
    result = host.run(checked(host.ipv4))
    assert result.status == FINDINGS
    assert "ibv_modify_qp: path_mtu is 4096 and the port's active_mtu is 1024" in result.err


def test_pages_that_stay_in_place_are_no_finding(twins):
    assert_clean(twins, "protected_and_failed_to_unmap")


@pytest.mark.parametrize("wire", WIRES)
def test_an_lkey_stops_working_as_an_rkey(twins, wire):
    assert twins.run("lkey_as_rkey", "--wire", wire).out == "read\n"
    result, report = twins.check("lkey_as_rkey", "--wire", wire)
    (finding,) = report["findings"]
    assert (result.out, finding["kind"]) == ("refused\n", "wrong-key")
    assert stack(finding, "created")["call"] == "ibv_reg_mr"
    assert_clean(twins, "lkey_as_rkey fixed", "--wire", wire)


@pytest.mark.parametrize("scenario, leaked", [
    ("leak_of_everything", [
        "context", "protection domain", "memory region", "memory window",
        "device memory allocation", "thread domain", "XRC domain", "completion channel",
        "completion queue", "shared receive queue", "queue pair"]),
    ("leak_of_cm_objects", ["rdma_cm event channel", "rdma_cm id", "rdma_cm event"]),
    ("leak_of_a_cq_event", ["completion channel", "completion queue"])])
def test_leaks_at_exit(twins, scenario, leaked):
    result, report = twins.check(scenario)
    assert [(each["kind"], each["object"]) for each in report["findings"]] == [
        ("leak", name) for name in leaked]
    assert ("never acknowledged" in result.err) == (scenario != "leak_of_everything")
    assert_clean(twins, f"{scenario} fixed")


def test_the_leaked_address_handles_of_a_ud_endpoint_make_one_finding(twins):
    result, report = twins.check("leak_of_address_handles")
    order, domain, leak = report["findings"]
    assert "used by the address handle and 2 more" in order["message"]
    assert leak["message"] == "3 address handles were never destroyed"
    assert domain["object"] == "protection domain"
    assert re.search(r"created by ibv_create_ah_from_wc\n +reply \(lifetimes.cpp:\d+\)", result.err)
    assert_clean(twins, "leak_of_address_handles fixed")


@pytest.mark.parametrize("scenario, call", [
    ("blocked_destroy", "ibv_destroy_cq"), ("blocked_destroy_of_an_id", "rdma_destroy_id")])
def test_a_blocked_destroy_is_reported_while_it_waits(twins, host, scenario, call):
    waiting = host.start(twins.command(scenario, "--check"))
    waiting.await_output(f"blocked-destroy: {call}: this call is waiting for the program to "
                         "acknowledge 1 event")
    assert_clean(twins, f"{scenario} fixed")


@pytest.mark.parametrize("scenario", [
    "reuse_after_the_reply", "reply_into_the_send_buffer", "send_of_what_a_read_brings",
    "receives_into_a_sink", "receives_reposted_after_a_flush", "one_place_for_every_grh",
    "question_written_over_the_posted_answer", "write_with_immediate_into_its_receive"])
def test_a_harmless_habit_is_no_finding(twins, scenario):
    assert_clean(twins, scenario)


def test_a_failure_keeps_its_status_and_leaves_no_file(twins, installation, host):
    script = '"$0" leak_at_close; exit 7'
    result = host.run(installation.run(["sh", "-c", script, twins.program], "--check"))
    assert result.status == 7 and "--check made 1 finding\n" in result.err
    assert not list(host.home.iterdir())


def test_a_nested_run_shows_a_finding_once_and_both_runs_count_it(twins, installation, host):
    inner = ["sh", "-c", '"$@"; echo $?', "-", *twins.command("leak_at_close", "--check")]
    result = host.run(installation.run(inner, "--check"))
    assert (result.status, result.out, result.err.count(": leak: ")) == (FINDINGS, "66\n", 1)


def test_without_a_supervisor_the_process_prints_its_findings(twins, installation, host):
    script = 'eval "$("$0" env --check)"; "$1" leak_at_close'
    result = host.run(["sh", "-c", script, installation.weft, twins.program])
    assert result.status == 0
    assert re.search(r"leak: ibv_close_device: .*\n  found in .*\n    twins\+0x", result.err)


def test_frames_are_lines_with_gnu_addr2line_and_offsets_with_none(twins, host):
    assert "    twins+0x" in twins.run("leak_at_close", "--check", PATH=str(host.home)).err
    (host.home / "addr2line").symlink_to(shutil.which("addr2line"))
    result = twins.run("rkey_as_lkey", "--check", PATH=str(host.home))
    assert re.search(r"found in ibv_post_send\n +post_remote \(rig.cpp:\d+\)", result.err)
    assert re.search(r"by ibv_reg_mr\n +Buffer::Buffer \(rig.cpp:\d+\)", result.err)


@pytest.mark.parametrize("rule, silenced", [
    ("leak:leak_at_close", True), ("*:lifetimes.cpp", True), (" leak : helpers/tw*s ", True),
    ("leak:leak_at_close  # it is harmless", True), ("leak:lifetimes.cpp:1", False),
    ("wrong-order:twins", False), ("leak:libucs.so", False)])
def test_suppressions(twins, installation, host, rule, silenced):
    (host.home / "rules").write_text(f"# a comment\n\n{rule}\n")
    (host.home / "rules").chmod(0o644)
    result, report = twins.check("leak_at_close", "--suppressions", "rules")
    assert (result.status, result.err == "") == (0 if silenced else FINDINGS, silenced)
    assert (len(report["findings"]), report["suppressed"]) == (int(not silenced), int(silenced))
    assert ("the suppression at " in result.err and "rules:3" in result.err) != silenced


@pytest.mark.parametrize("encoding, line_end", [
    ("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_suppressions_work_however_they_were_saved(twins, host, encoding, line_end):
    frame = stack(twins.check("leak_at_close")[1]["findings"][0], "created")["frames"][0]
    rules = f"leak:lifetimes.cpp:{frame['line']}{line_end}# caf\u00e9{line_end}"
    (host.home / "rules").write_bytes(rules.encode(encoding))
    (host.home / "rules").chmod(0o644)
    assert_clean(twins, "leak_at_close", "--suppressions", "rules")


@pytest.mark.parametrize("rules, options, named", [
    ("leak:a\nleek:b", ["--suppressions", "rules"], "rules:2: 'leek'"),
    ("libfoo.so", ["--suppressions", "rules"], "rules:1: expected KIND:PATTERN"),
    ("", ["--suppressions", "/dev/zero"], "larger than 4 MiB"),
    ("", ["--suppressions", "absent"], "absent: No such file"),
    ("", ["--report", "absent/report.json"], "absent/report.json")])
def test_a_bad_file_is_refused_before_the_command_starts(cli, host, rules, options, named):
    (host.home / "rules").write_text(rules)
    (host.home / "rules").chmod(0o644)
    result = cli("run", "--check", *options, "echo", "ran")
    assert (result.status, result.out) == (BAD_USAGE, "") and named in result.err


def test_stock_programs_are_clean(installation, host, stock_pair):
    def checked(words, name):
        return installation.run(words, "--report", name, "--suppressions", "rules")

    # UCX frees the buffers of its UD receives, and only then destroys their queue pair.
    (host.home / "rules").write_text("buffer-freed:uct_iface_mp_chunk_release\n")
    (host.home / "rules").chmod(0o644)
    server, client, listener = stock_pair
    serving = host.serve(checked(server, "server.json"), listener, UCX)
    assert host.run(checked(client, "client.json"), UCX).status == 0
    assert serving.finish().status == 0
    for name in ("server.json", "client.json"):
        assert json.loads((host.home / name).read_text())["findings"] == []
