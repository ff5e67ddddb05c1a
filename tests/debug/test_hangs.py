"""Waits that never end get an explanation: on stderr, from `weft why`, and from --timeout."""

import re

import pytest

from harness.host import CmListener, TcpListener, succeeded

TIMED_OUT = 124
ASLEEP = "sleeps on in ibv_get_cq_event: a CQ holds "
RNR = "to post a receive, and with rnr_retry 7 it goes on waiting"

# The scenario, its options, and part of its one line.
ENDLESS = [
    ("polled_before_arming", ["--worst-case"], "After arming, poll until it is empty"),
    ("unsolicited_message_awaited", [], "is armed with solicited_only"),
    ("never_armed_again", [], "is not armed. Call ibv_req_notify_cq"),
    ("one_completion_for_each_event", ["--worst-case"], f"{ASLEEP}2 completions"),
    ("event_acknowledged_on_another_cq", [], "acknowledge"),
    ("more_sends_than_receives", [], RNR),
    ("repost_put_off", [], RNR),
    ("repost_put_off", ["--wire", "roce"], "to post a receive"),
    ("no_receives_after_a_reset", [], RNR),
    ("lost_request_without_a_timeout", [], "with timeout 0 it never sends again or fails"),
    ("post_repeated_without_polling", [], "its completions lie unpolled"),
    ("request_never_read", [], "rdma_connect has had no answer from 127.0.0.1:"),
    ("disconnect_never_answered", [], "call rdma_disconnect or destroy its id"),
]


def test_each_endless_wait_gets_one_line_and_a_healthy_one_gets_none(twins, host):
    # All at once, since each takes seconds.
    idle = host.start(twins.command("idle"))
    idle.await_output("waiting")
    limited = host.start(twins.command("repost_put_off", "--timeout", "9s"))
    stuck = [host.start(twins.command(name, *options)) for name, options, _ in ENDLESS]
    for process, (_, _, words) in zip(stuck, ENDLESS):
        process.await_output(words)
    for process in stuck:
        assert process.stop().err.count("\n") == 1
    assert idle.stop().err == ""
    assert re.search(r"after 9 s:\ntwins.*waits for a receive", limited.finish().err, re.S)


def test_their_twins_end_in_silence(twins):
    for name, options, _ in ENDLESS:
        assert succeeded(twins.run(f"{name} fixed", "--check", *options)).err == ""


@pytest.mark.parametrize("scenario, options, words", [
    ("send_before_its_receive", [], "had no receive posted, through rnr_retry 0 retries"),
    ("rnr_retries_set_on_the_wrong_side", [], "rnr_retry_count which the PEER gives"),
    ("window_opened_by_the_reply", ["--check"], "each keeps its place until ibv_poll_cq"),
    ("acknowledgements_left_out_of_the_depth", ["--check", "--worst-case"], "room for 5 sends"),
    ("armed_after_posting", ["--check"], "only Mellanox's adapters raise an event for it"),
    ("polled_before_arming", ["--check"], "poll once more between arming and waiting"),
    ("datagram_before_its_receive", ["--check"], "dropped a datagram from QP 0x")])
def test_a_refusal_or_a_loss_has_a_reason(twins, host, scenario, options, words):
    host.start(twins.command(scenario, *options)).await_output(words)
    assert succeeded(twins.run(f"{scenario} fixed", *options)).err == ""


@pytest.fixture
def two(twins, host):
    """Starts a scenario's server and client, and gives them once they are connected."""
    def start(scenario, *options):
        listener = (TcpListener if "iwarp" in options else CmListener)(7471)
        server = host.serve(twins.command(scenario, *options), listener)
        client = host.start(twins.command(scenario, *options), {"SERVER": host.ipv4})
        for process in (server, client):
            process.await_output("connected")
        return server, client

    return start


def await_account(process, cli, pattern):
    """The process takes a moment to reach its wait."""
    process.await_condition(lambda: re.search(pattern, cli("why", process.pid).out, re.S), pattern)


@pytest.mark.parametrize("wire", ["local", "roce", "iwarp"])
def test_why_names_a_deadlock(two, cli, wire):
    server, client = two("each_waits_for_the_other", "--wire", wire)
    first, second = (rf"twins\[\S*{each.pid}\]" for each in (server, client))
    await_account(server, cli, (
        rf"^{first}\n  thread {server.pid} waits for a completion event\n"
        rf"  QP 0x\w+ waits for a message from QP 0x\w+ of {second}\n{second}\n.*"
        rf"deadlock: {first} waits for {second} waits for {first}\n$"))


def test_why_follows_a_send_to_the_peer_that_has_no_receive(two, cli):
    server, client = two("both_send_first")
    await_account(client, cli, rf"waits for a receive on QP 0x\w+ of twins\[\S*{server.pid}\], "
                               r"which has had none for [\d.]+ s\n.*deadlock: ")


def test_why_tells_that_the_peer_has_gone(two, cli):
    server, client = two("peer_leaves_unnoticed")
    succeeded(client.finish())
    await_account(server, cli, r"waits for a message from QP 0x\w+ at \S+, which has gone")
    assert "deadlock" not in cli("why").out


@pytest.mark.parametrize("scenario", [
    "each_waits_for_the_other", "both_send_first", "peer_leaves_unnoticed"])
def test_the_twins_of_two_processes_end_in_silence(two, scenario):
    for process in two(f"{scenario} fixed", "--check"):
        assert succeeded(process.finish()).err == ""


def test_a_time_limit_says_why_and_ends_the_whole_command(twins, cli, host):
    # The limit may pass before the program is ready, so only the end is certain.
    result = cli("run", "--timeout", "1s", "sh", "-c", '"$0" idle; echo survived', twins.program)
    assert result.status == TIMED_OUT and "survived" not in result.out
    assert result.err.startswith("weft: the command has not ended after 1 s")
    assert "twins" not in cli("ps").out


def test_a_command_within_its_time_limit_keeps_its_status(cli):
    result = cli("run", "--timeout", "100s", "sh", "-c", "exit 7")
    assert (result.status, result.err) == (7, "")
    assert "--timeout is '5'" in cli("run", "--timeout", "5", "true").err
