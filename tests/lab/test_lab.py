"""The hosts, the network and the commands of `weft lab`."""

import json
import os
import re
import select
import signal
from pathlib import Path

import pytest

from harness.host import succeeded

BAD_USAGE, NO_TRAFFIC, FINDINGS, OWN_FAILURE = 2, 65, 66, 125


def test_hosts_have_names_addresses_and_devices_of_their_own(lines, host):
    out = lines("""for name in $(weft lab hosts); do weft lab on $name -- sh -c '
        echo $(hostname) $(hostname -i) $(ls /sys/class/net) $(id -u) $PWD
        cat /sys/class/infiniband/weft0/node_guid'; done""", "--hosts", 3, "--nics", 2)
    user = host.run(["id", "-u"]).out.strip()
    assert out[::2] == [f"host{number} 10.77.0.{number + 1} lo nic0 nic1 {user} {host.home}"
                        for number in range(3)]
    assert len(set(out[1::2])) == 3


def test_the_links_work_from_the_start_and_as_soon_as_they_are_up_again(lines):
    assert lines("""state() { weft lab on $1 cat /sys/class/net/nic0/operstate; }
        state host0; state host1; weft lab link host0 nic0 down; weft lab link host0 nic0 up
        state host0; weft lab kill host1; weft lab heal; state host1""") == ["up"] * 4


def test_a_lab_of_128_hosts_works(lines):
    out = lines("""weft lab on host127 rping -s -C 3 & listening host127 7174
        weft lab on host64 rping -c -a host127 -C 3 -v -V; wait $!""",
                "--hosts", 128, "--require-traffic")
    assert sum("ping data" in line for line in out) == 3


def test_no_route_leads_out_and_labs_do_not_meet(lab, lines):
    first = lab("rping -s & listening host0 7174; echo ready; cat", interactive=True)
    first.await_output("ready")
    assert lines("ip route | cut -d' ' -f1; weft ps --json | grep -c rping || :") == [
        "10.77.0.0/24", "224.0.0.0/4", "0"]


@pytest.mark.parametrize("script, status", [
    ("exit 7", 7), ("kill -TERM $$", -signal.SIGTERM), ("exec weft lab on host1 false", 1),
    ("exec weft lab on host1 no-such-program", 127), ("ssh host9 true", 255)])
def test_the_status_passes_through(lab, script, status):
    assert lab(script).finish().status == status


def test_a_signal_reaches_the_command(lab):
    running = lab("trap 'exit 3' USR1; sleep 100 & echo ready; wait")
    running.await_output("ready")
    os.kill(running.pid, signal.SIGUSR1)
    assert running.finish().status == 3


def descendants(pid):
    children = [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return children + [each for child in children for each in descendants(child)]


def test_nothing_is_left_after_kill_9(lab, host):
    running = lab("""weft lab on host1 setsid sh -c 'echo ready; exec sleep 1000' & wait""")
    running.await_output("ready")
    endings = [os.pidfd_open(pid) for pid in descendants(running.pid)]
    assert len(endings) >= 3
    os.kill(running.pid, signal.SIGKILL)
    for ending in endings:
        assert select.select([ending], [], [], 60)[0]
        os.close(ending)
    assert os.listdir(host.home) == []


def test_ssh_gives_a_shell_with_the_labs_own_environment(lines):
    assert lines("""echo given | MINE=1 ssh -x -o BatchMode=yes -p22 me@host1 -q \
        'echo $(hostname) ${MINE-unset}' '$WEFT_FABRIC; cat'
        echo kept | { ssh -n 10.77.0.2 cat; cat; }""", "--fabric", "blue") == [
        "host1 unset blue", "given", "kept"]


def test_labels_name_the_host_and_spare_captured_output(lab):
    result = succeeded(lab("""name=$(weft lab on host1 hostname); echo "got $name"
        ssh host1 'echo oops >&2; printf "one\\nno end"'""", "--label").finish())
    assert sorted(result.out.splitlines()) == ["[host0] got host1", "[host1] no end", "[host1] one"]
    assert result.err == "[host1] oops\n"


def test_labelled_output_ends_with_its_reader(installation, host):
    result = host.run(["sh", "-c", '"$0" lab --label yes | head -n 1', installation.weft])
    assert result.text == "[host0] y\n"


def test_open_mpi_runs_across_eight_hosts_on_roce(lines, installation, host):
    out = lines(f"""mpirun.openmpi -n 8 hostname | sort | xargs
        mpirun.openmpi -n 8 {installation.helper("mpi_check")} 8192""",
                "--hosts", 8, "--rdma-only", "--require-traffic", "--capture", "lab.pcapng")
    assert out[0] == " ".join(f"host{number}" for number in range(8))
    assert sum(line.endswith("8 ranks, 8 to 8192 bytes, 0 wrong") for line in out) == 3
    pairs = succeeded(host.run(["tshark", "-n", "-r", "lab.pcapng", "-Y", "infiniband", "-c", 20000,
                                "-T", "fields", "-e", "ip.src", "-e", "ip.dst"])).out.splitlines()
    assert {pair.split()[0] for pair in pairs if len(set(pair.split())) == 2} == {
        f"10.77.0.{number + 1}" for number in range(8)}


def test_a_link_loses_its_carrier_and_spares_the_other(lines):
    assert lines("""weft lab link host1 nic0 down; weft lab on host1 cat /sys/class/net/nic0/carrier
        reaches host0 host1 0.2; reaches host0 host1-nic1 30
        weft lab link host1 nic0 up; reaches host0 host1 30""", "--nics", 2) == [
        "0", "no", "yes", "yes"]


def test_a_partition_cuts_sockets_off_from_the_rest_alone(lines):
    assert lines("""weft lab partition host2,host3
        reaches host0 host2 0.2; reaches host0 host1 30; reaches host2 host3 30
        weft lab heal; weft lab heal; reaches host0 host3 30""", "--hosts", 4) == [
        "no", "yes", "yes", "yes"]


def test_a_partition_gives_retry_errors_and_new_connections_work_once_it_heals(lab, installation):
    running = lab(f"""for port in 7001 7002; do
          weft lab on host1 {installation.helper("stream_server")} 10.77.0.2 $port >/dev/null &
          listening host1 $port
        done
        coproc {installation.helper("stream_client")} 10.77.0.2
        ask() {{ echo "$@" >&${{COPROC[1]}}; read -r answer <&${{COPROC[0]}}; echo "$answer"; }}
        ask connect 7001 15; ask run 7001 7; weft lab partition host1; ask run 7001 7
        weft lab heal; ask connect 7002 18; ask run 7002 7""")
    assert succeeded(running.finish()).out.splitlines() == [
        "success", "success", "transport retry counter exceeded", "success", "success"]


def test_a_killed_host_loses_its_processes_and_says_no_goodbye(lines):
    assert lines("""mkfifo ready; weft lab on host1 sh -c 'echo >ready; exec sleep 1000' & cat ready
        weft lab kill host1; wait $! || echo $?
        reaches host0 host1 0.2; weft lab heal; reaches host0 host1 30""") == [
        "", "137", "no", "yes"]


def test_ps_sees_every_host(lines):
    out = lines("""for at in host0 host1; do weft lab on $at rping -s & listening $at 7174; done
        weft ps | grep -o '^host[0-9]*'; weft ps --json""")
    assert out[:2] == ["host0", "host1"]
    assert [each["host"] for each in json.loads("".join(out[2:]))["processes"]] == out[:2]


def test_why_follows_a_wait_to_another_host(lab, installation):
    party = f"{installation.helper('twins')} each_waits_for_the_other"
    asking = lab(f"""{party} & server=$!; listening host0 7471
        weft lab on host1 env SERVER=10.77.0.1 {party} &
        until weft why $server | grep deadlock; do :; done""")
    assert re.search(r"deadlock: twins.host0.* waits for twins.host1", asking.finish().out)


def test_top_outlives_a_host(lines):
    assert lines("""coproc weft top; read -r <&${COPROC[0]}; top=$COPROC_PID
        weft lab kill host1; kill $top; wait $top || echo $?""") == ["143"]


def test_the_checks_and_the_demand_for_traffic_cover_every_host(lab):
    assert lab("ssh host1 ibv_devinfo", "--require-traffic").finish().status == NO_TRAFFIC
    leak = "import ctypes; verbs = ctypes.CDLL(None); verbs.rdma_create_event_channel()"
    result = lab(f"ssh host1 'python3 -c \"{leak}\"'", "--check").finish()
    assert result.status == FINDINGS and "leak" in result.err


def test_a_rate_shapes_both_ends_of_a_link(lines):
    out = lines("""tc qdisc show dev nic0
        nsenter --net=/proc/fs/nfsd/switches.net tc qdisc show dev port1-0""", "--rate", "100 Mbit")
    assert len(out) == 2 and all(re.search("tbf .* rate 100Mbit", line) for line in out)


def test_loss_and_delay_come_from_netem_or_from_a_fault_and_no_byte_is_lost(lab, host):
    result = succeeded(lab("""weft lab on host1 rping -s -S 60000 & listening host1 7174
        rping -c -a host1 -C 10 -S 60000 -v -V | wc -l; echo "$WEFT_FAULT"
        nsenter --net=/proc/fs/nfsd/switches.net tc qdisc show dev port1-0""",
                           "--loss", "1%", "--delay", "50us").finish())
    count, fault, discipline = result.out.splitlines()
    assert count == "10"
    if "netem" in discipline:
        assert re.search(r"delay (49|50)us loss 1%", discipline) and fault == ""
    else:
        assert re.fullmatch(r"drop:p=0.01.delay:by=50us", fault) and "stands in" in result.err


@pytest.mark.parametrize("words, message", [
    (["--hosts", 251, "true"], "from 1 to 250"), (["--hosts", "two", "true"], "--hosts is 'two'"),
    (["--nics", 0, "true"], "from 1 to 8"), (["--rate", "1gb", "true"], "100kbit to"),
    (["--loss", "0.1", "true"], "such as 0.1%"), (["--delay", "5", "true"], "such as 50us"),
    (["heal"], "works inside a lab"),
    (["weft", "lab", "on", "host2", "true"], "only host0 to host1"),
    (["weft", "lab", "link", "host1", "nic1", "up"], "no interface 'nic1'"),
    (["weft", "lab", "link", "host1", "nic0", "off"], "up or down"),
    (["weft", "lab", "kill"], "expected: weft lab kill HOST")])
def test_a_mistake_is_named(installation, host, words, message):
    result = host.run([installation.weft, "lab", *words])
    assert result.status == BAD_USAGE and message in result.err


def test_without_user_namespaces_it_says_how_to_allow_them(installation, host):
    """A user that its namespace does not map may make no other."""
    result = host.run(["unshare", "--user", installation.weft, "lab", "true"])
    assert result.status == OWN_FAILURE
    assert "apparmor_restrict_unprivileged_userns" in result.err and "Docker" in result.err
