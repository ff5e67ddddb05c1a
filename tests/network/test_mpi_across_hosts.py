"""`weft run -- mpirun`, whose far ranks are started by a shell that knows nothing of Weft."""

import re

import pytest

from harness.remote_shell import remote_shell


@pytest.fixture
def launch(weft, network, host, add_host):
    hosts = [host, add_host(), add_host()]
    env = {
        "OMPI_MCA_plm_rsh_agent": remote_shell(network, *hosts),
        "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
        "OMPI_MCA_orte_leave_session_attached": "1",
        "OMPI_MCA_mpi_yield_when_idle": "1",
    }
    slots = ",".join(f"{place.ipv4}:2" for place in hosts)

    def run(*words, **how):
        command = ["mpirun.openmpi", "--host", slots, "--bind-to", "none", "-n", 6, *words]
        return host.run(weft.command(command, **how), env, timeout=300)

    return run


@pytest.fixture
def mpirun(weft, launch):
    return lambda *words, **how: weft.clean(launch(*words, **how))


def test_two_ranks_on_each_host_use_both_links_at_once(mpirun, installation):
    result = mpirun(installation.helper("mpi_check"), options=["--rdma-only"])
    for pattern in ("point-to-point", "collectives", "one-sided"):
        assert f"{pattern}: 6 ranks, 8 to {8 << 20} bytes, 0 wrong" in result.out
    assert not re.search(r"UCX +ERROR", result.text)


def test_far_ranks_get_the_settings_beside_the_variables_of_the_user(mpirun):
    result = mpirun("-x", "MINE=kept", "sh", "-c",
                    "echo $MINE $WEFT_FABRIC $(ls /sys/class/infiniband)",
                    options=["--fabric", "blue"], traffic=False)
    assert result.out.splitlines() == ["kept blue weft0"] * 6


@pytest.mark.parametrize("ending, status", [("", 66), ("fixed", 0)])
def test_the_findings_of_ranks_that_share_no_files_with_the_run_reach_its_status(
        launch, installation, ending, status):
    elsewhere = 'WEFT_JOURNAL=/nonexistent${WEFT_JOURNAL:?} exec "$0" leak_at_close $1'
    result = launch("sh", "-c", elsewhere, installation.helper("twins"), ending,
                    options=["--check"], traffic=False)
    assert result.status == status, result
    assert (": leak: " in result.err) == (status != 0)


def test_a_tuning_file_keeps_its_variables(mpirun, host):
    (host.home / "tuning").write_text("-x MINE=kept\n")
    (host.home / "tuning").chmod(0o644)
    result = mpirun("--tune", host.home / "tuning", "sh", "-c", "echo $MINE", traffic=False)
    assert result.out.splitlines() == ["kept"] * 6
