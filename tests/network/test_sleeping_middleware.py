"""UCX's blocking mode polls, arms its CQ and sleeps, with no poll after the arming."""

import re

import pytest

from harness.host import TcpListener
from harness.middleware import UCX


@pytest.mark.parametrize("wire", ["auto", "roce"])
def test_ucx_is_always_woken(weft, host, wire):
    rounds = 3000
    client = ["ucx_perftest", host.ipv4, "-t", "tag_lat", "-n", rounds, "-I", "-E", "sleep",
              "-w", 10]
    sides = weft.pair(["ucx_perftest"], client, TcpListener(13337), UCX, options=["--wire", wire])
    assert re.search(rf"^Final: +{rounds} ", sides[1].out, re.MULTILINE)
