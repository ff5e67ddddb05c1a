"""`weft run`: the command's environment, status and signals."""

import os
import select
import signal

import pytest

NO_TRAFFIC = 65
LOADER_VARIABLES = ["LD_PRELOAD", "LD_LIBRARY_PATH", "ASAN_OPTIONS"]

either_way = pytest.mark.parametrize("traffic", [False, True], ids=["exec", "supervised"])


def test_the_command_takes_over_the_process(weft, host):
    process = host.start(weft.command(["sh", "-c", "echo $$"], traffic=False))
    assert int(process.finish().out) == process.pid


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_arguments_arrive_as_typed(installation, host, separator):
    words = ["--help", "", "--", "[a,b]", "a b", "--link", "env", "%%"]
    result = host.run([installation.weft, "run", *separator, "printf", "%s\\n", *words])
    assert result.out.splitlines() == words


def test_the_users_loader_settings_are_kept(weft, installation):
    before = dict(zip(LOADER_VARIABLES, ["libm.so.6", "/mine::/too", "detect_leaks=0"]))
    ours = installation.libraries
    assert weft.run(["printenv", *LOADER_VARIABLES], before, traffic=False).out.split() == [
        f"libm.so.6:{ours}/libweft-hooks.so:{ours}/libibverbs.so.1:{ours}/librdmacm.so.1",
        f"{ours}:/mine::/too",
        "detect_leaks=0:verify_asan_link_order=0"]


def test_a_nested_run_adds_nothing_and_inherits_settings(weft):
    show = ["printenv", *LOADER_VARIABLES, "WEFT_FABRIC"]
    how = {"options": ["--fabric", "outer"], "traffic": False}
    assert weft.run(weft.command(show, traffic=False), **how).out == weft.run(show, **how).out


@either_way
@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -TERM $$", -signal.SIGTERM)])
def test_the_ending_passes_through(weft, host, traffic, script, status):
    result = host.run(weft.command(["sh", "-c", script], traffic=traffic))
    assert (result.status, result.text) == (status, "")


@either_way
@pytest.mark.parametrize("program, status", [
    ("absent", 127), ("./absent", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_start_has_a_shells_status(weft, host, traffic, program, status):
    result = host.run(weft.command([program], traffic=traffic))
    assert result.status == status
    assert result.err.startswith(f"weft: cannot run '{program}'") and result.err.count("\n") == 1


@either_way
def test_signal_dispositions_are_inherited(weft, host, traffic):
    setup = ["env", "--ignore-signal=CHLD,HUP", "--block-signal=USR2"]
    show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    result = host.run([*setup, *weft.command(show, traffic=traffic)])
    assert result.out == host.run([*setup, *show]).out
    assert result.status == (NO_TRAFFIC if traffic else 0)


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1"])
def test_signals_are_forwarded(weft, host, name):
    script = f"trap 'exit 9' {name}; echo ready; sleep 1000 & wait"
    process = host.start(["env", "--default-signal", *weft.command(["sh", "-c", script])])
    process.await_output("ready")
    os.kill(process.pid, signal.Signals[f"SIG{name}"])
    assert process.finish().status == 9


def test_killing_the_supervisor_kills_the_command(weft, host):
    process = host.start(weft.command(["sh", "-c", "echo $$; exec sleep 1000"]))
    process.await_output("\n")
    with os.fdopen(os.pidfd_open(int(process.so_far().out))) as ending:
        os.kill(process.pid, signal.SIGKILL)
        assert select.select([ending], [], [], 60)[0]


@pytest.mark.parametrize("program", ["true", "ibv_devinfo"])
def test_success_without_traffic_fails(weft, host, program):
    result = host.run(weft.command([program]))
    assert result.status == NO_TRAFFIC
    assert result.err.startswith(f"weft: '{program}' succeeded but moved no RDMA data")


def test_traffic_in_a_grandchild_counts_for_every_enclosing_run(weft, installation):
    inner = weft.command(["sh", "-c", '"$0"; true', installation.helper("self_send_dlopen")])
    assert "delivered" in weft.run(inner).out


def test_rdma_only_leaves_alone_what_the_user_has_set(weft):
    def variables(*options):
        out = weft.run(["env"], {"UCX_TLS": "ud_verbs", "OMPI_MCA_btl": ""}, options=options,
                       traffic=False).out
        return dict(line.split("=", 1) for line in out.splitlines())

    assert "FI_PROVIDER" not in variables()
    chosen = variables("--rdma-only")
    assert (chosen["UCX_TLS"], chosen["OMPI_MCA_btl"]) == ("ud_verbs", "")
    assert (chosen["FI_PROVIDER"], chosen["OMPI_MCA_pml"]) == ("verbs,ofi_rxm", "ucx")
