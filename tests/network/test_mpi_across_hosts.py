"""Two ranks on each of three hosts, so that every rank uses both links at once."""

import os
import re

from harness.middleware import OPEN_MPI

# Stands in for ssh: it leaves the command in the named host's FIFO, where a shell waits for it.
REMOTE_SHELL = """#!/bin/sh
fifo=$(dirname "$0")/$1
shift
echo "$*" >"$fifo"
"""


def test_open_mpi(weft, installation, network, host, add_host):
    hosts = [host, add_host(), add_host()]
    for number, place in enumerate(hosts):
        network.configure(place, f"hostname node{number}")
    agent = host.home / "remote-shell"
    agent.write_text(REMOTE_SHELL)
    agent.chmod(0o755)
    env = OPEN_MPI | {
        "OMPI_MCA_plm_rsh_agent": str(agent),
        "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
        "OMPI_MCA_orte_leave_session_attached": "1",
        "OMPI_MCA_mpi_yield_when_idle": "1",
    }

    daemons = []
    for place in hosts[1:]:
        fifo = host.home / place.ipv4
        os.mkfifo(fifo)
        fifo.chmod(0o666)
        daemons.append(place.start(weft.command(["sh", fifo]), OPEN_MPI))
    slots = ",".join(f"{place.ipv4}:2" for place in hosts)
    result = weft.run(["mpirun.openmpi", "--host", slots, "--bind-to", "none", "-n", 6,
                       installation.helper("mpi_check")], env, timeout=300)

    for pattern in ("point-to-point", "collectives", "one-sided"):
        assert f"{pattern}: 6 ranks, 8 to {8 << 20} bytes, 0 wrong" in result.out
    assert not re.search(r"UCX +ERROR", result.text)
    for daemon in daemons:
        weft.clean(daemon.finish())
