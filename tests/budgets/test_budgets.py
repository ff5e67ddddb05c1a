"""The hot paths stay within their instructions, so that a slower path shows without any timing."""

import platform

import pytest

# The options of `weft run`, the arguments of counted_peer, and the most instructions for each
# message or empty poll. Each has about 3% of room over what Debian 12's compiler gives on x86-64.
# WRITE and READ keep to the rings, because timing decides when a lease takes over. On the wires
# there is also room for the slow way into the lock, as the library's thread often comes between.
BUDGETS = {
    "send":       ("",             "send",    {"post": 331, "poll": 315, "repost": 87, "wr": 504}),
    "write":      ("--rings-only", "write",   {"post": 353, "poll": 287}),
    "read":       ("--rings-only", "read",    {"post": 351, "poll": 586}),
    "one-peer":   ("",             "idle 1",  {"poll": 173}),
    "many-peers": ("",             "idle 32", {"poll": 173}),
    "roce-send":  ("--wire roce",  "send",    {"post": 1400, "poll": 2130}),
    "iwarp-send": ("--wire iwarp", "send",    {"post": 1330, "poll": 680}),
}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the budgets are x86-64 instructions")
@pytest.mark.parametrize("path", BUDGETS)
def test_a_hot_path_keeps_to_its_budget(weft, installation, path):
    options, arguments, budgets = BUDGETS[path]
    command = [installation.helper("counted_peer"), *arguments.split()]
    lines = weft.run(command, options=options.split()).out.splitlines()
    counts = {step: float(count) for step, count, *_ in map(str.split, lines)}
    report = ", ".join(f"{path} {step}: {counts[step]} of {budgets[step]}" for step in budgets)
    print(report)
    assert all(0 < counts[step] <= budgets[step] for step in budgets), report
