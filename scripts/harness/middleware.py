"""Settings that leave middleware no transport but RDMA."""

from harness.process import Command

UCX = {"UCX_TLS": "rc_verbs,ud_verbs,self"}

# Debian's configuration disables UCX, so a default run would pass without touching RDMA.
OPEN_MPI = {
    **UCX,
    "OMPI_MCA_pml": "ucx",
    "OMPI_MCA_osc": "ucx",
    "OMPI_MCA_btl": "self",
    "OMPI_MCA_pml_ucx_devices": "any",
    "OMPI_MCA_pml_ucx_tls": "any",
}


def mpirun(ranks: int, command: Command) -> Command:
    """On this host alone, so it needs no ssh."""
    return ["mpirun.openmpi", "--mca", "plm", "isolated", "--oversubscribe", "-n", ranks, *command]
