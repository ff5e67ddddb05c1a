"""Programs that use two adapters, on two networks."""

import re
from pathlib import Path

import pytest

from harness.examples import built_examples
from harness.host import succeeded

GUIDE = Path(__file__).parents[2] / "docs/lab.md"


def test_the_guides_example_changes_adapters_and_loses_nothing(installation, host):
    script = re.search(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    path = f"{built_examples(installation)}:{installation.weft.parent}:/usr/bin:/bin"
    result = succeeded(host.run(["sh", "-c", script], {"PATH": path}))
    assert result.out == "every line arrived once\n"
    assert re.findall("sending through (.*)", result.err) == ["weft0", "weft1"]


def test_a_retry_error_names_the_missing_carrier(lab, installation):
    server = installation.helper("stream_server")
    result = succeeded(lab(f"""weft lab on host1 {server} 10.77.0.2 7001 &
        listening host1 7001
        coproc {installation.helper("stream_client")} 10.77.0.2
        ask() {{ echo "$@" >&${{COPROC[1]}}; read -r <&${{COPROC[0]}}; }}
        ask connect 7001 15; weft lab link host0 nic0 down; ask run 7001 1""").finish())
    assert "weft0 is down, since nic0 has no carrier" in result.err


def test_ucx_spreads_a_transfer_over_both_devices(lines):
    """UCX closes the devices before it ends, so the counters are read while it runs."""
    out = lines("""export UCX_MAX_RNDV_RAILS=2
        weft lab on host1 ucx_perftest >/dev/null &
        until weft lab on host1 ss -Hltn 'sport = 13337' | grep -q .; do :; done
        ucx_perftest host1 -t tag_bw -s 1048576 -n 100000000 -w 1 >/dev/null &
        sent() { weft ps $! | awk '$1 ~ /^weft[01]$/ { print $4 }'; }
        until [ "$(sent 2>/dev/null | awk '{ all += $1 } END { print (all > 2e8) }')" = 1 ]; do
          kill -0 $!
        done
        sent""", "--nics", 2, "--rdma-only")
    first, second = map(int, out)
    assert 0.8 < first / second < 1.25


@pytest.mark.parametrize("wire", ["auto", "iwarp"])
def test_rdma_cm_and_rsockets_follow_the_route_to_the_second_device(lines, wire):
    listens = "listening host1 7471" if wire == "auto" else (
        "until weft lab on host1 ss -Hltn 'sport = 7471' | grep -q .; do :; done")
    out = lines(f"""weft lab link host0 nic0 down
        weft lab on host1 rstream -T v -S 99999 -C 1 -I 3 >/dev/null & {listens}
        rstream -T v -S 99999 -C 1 -I 3 -s host1-nic1; wait $!""",
                "--nics", 2, "--wire", wire, "--fault", "ibv_create_qp:device=weft0")
    assert re.match("custom +97k +1 +3 ", out[1])


@pytest.mark.parametrize("bound, traffic", [("host1-nic1", False), ("host1-nic0", True)])
def test_datagram_rsockets_use_rdma_where_their_device_has_the_route(lab, bound, traffic):
    result = lab(f"""weft lab on host1 udpong -T e -C 50 -S 1000 -b {bound} &
        until weft lab on host1 ss -Hlun 'sport = 7174' | grep -q .; do :; done
        udpong -T e -C 50 -S 1000 -s {bound}""", "--nics", 2, "--require-traffic").finish()
    assert re.search(r"^custom +1000 +100 ", result.out, re.MULTILINE)
    assert result.status == (0 if traffic else 65)


@pytest.mark.parametrize("index, error", [(0, "does not answer ARP"), (4, "unreachable")],
                         ids=["ipv4", "ipv6"])
def test_a_device_does_not_send_through_the_others_interface(lab, index, error):
    result = lab(f"""weft lab on host1 ibv_rc_pingpong -d weft1 -g {index} -n 1 &
        until weft lab on host1 ss -Hltn 'sport = 18515' | grep -q .; do :; done
        ibv_rc_pingpong -d weft0 -g {index} -n 1 host1""", "--nics", 2).finish()
    assert result.status != 0 and error in result.err


def test_a_port_follows_the_cable(lines):
    assert lines("""state() { cat /sys/class/infiniband/weft{0,1}/ports/1/state | xargs; }
        coproc stdbuf -oL ibv_asyncwatch -d weft1
        next() { read -r line <&${COPROC[0]}; echo $line; }
        next >/dev/null; state
        weft lab link host0 nic1 down; next; state
        weft lab link host0 nic1 up; next; state""", "--nics", 2) == [
        "4: ACTIVE 4: ACTIVE", "event_type IBV_EVENT_PORT_ERR (10), port 1", "4: ACTIVE 1: DOWN",
        "event_type IBV_EVENT_PORT_ACTIVE (9), port 1", "4: ACTIVE 4: ACTIVE"]
