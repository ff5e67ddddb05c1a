"""UCX, libfabric, Open MPI and MPICH, with `--rdma-only` and no variable of their own."""

import re
import subprocess
from pathlib import Path

import pytest

from harness.host import TcpListener
from harness.remote_shell import remote_shell

RDMA_ONLY = ["--rdma-only"]


@pytest.mark.parametrize("test, size", [
    ("tag_lat", 8), ("tag_bw", 1 << 20), ("ucp_am_bw", 8192), ("ucp_put_lat", 8),
    ("ucp_put_bw", 65536), ("ucp_get", 65536), ("ucp_fadd", 8), ("ucp_cswap", 8)])
def test_ucx(weft, host, other, current, test, size):
    program = current / "bin/ucx_perftest"
    client = [program, host.ipv4, "-t", test, "-s", size, "-n", 500, "-w", 10]
    sides = weft.pair([program], client, TcpListener(13337), client_host=other, options=RDMA_ONLY)
    assert re.search(r"^Final: +500 ", sides[1].out, re.MULTILINE)
    for side in sides:
        assert not re.search(r"UCX +(ERROR|WARN)", side.text)


@pytest.mark.parametrize("endpoint", ["msg", "dgram", "rdm"])
def test_libfabric(weft, host, other, current, endpoint):
    """conda-forge ships only the library, so Debian's program drives it."""
    env = {"LD_LIBRARY_PATH": str(current / "lib")}
    assert str(current / "lib/libfabric.so") in host.run(["ldd", "/usr/bin/fi_pingpong"], env).out
    command = ["fi_pingpong", "-c", "-e", endpoint]
    for side in weft.pair(command, [*command, host.ipv4], TcpListener(47592), env,
                          client_host=other, options=RDMA_ONLY):
        for size in ("64", "1k" if endpoint == "dgram" else "1m"):
            assert re.search(rf"^{size} +10 +=10 ", side.out, re.MULTILINE)


def built_for(prefix, installation):
    program = installation.helper(f"mpi_check_{prefix.name}")
    if not program.exists():
        source = Path(__file__).parents[1] / "programs/clients/mpi_check.cpp"
        subprocess.run(["g++", "-std=c++20", "-O2", source, "-o", program, f"-I{prefix}/include",
                        f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"], check=True)
        program.chmod(0o755)
    return program


@pytest.fixture
def cluster(network, host, other):
    """The list of hosts, with room for four ranks, and the program that reaches them."""
    if other is host:
        return f"{host.ipv4}:4", remote_shell(network, host)
    return f"{host.ipv4}:2,{other.ipv4}:2", remote_shell(network, host, other)


def assert_all_right(result):
    for pattern in ("point-to-point", "collectives", "one-sided"):
        assert f"{pattern}: 4 ranks, 8 to {8 << 20} bytes, 0 wrong" in result.out
    assert not re.search(r"UCX +ERROR", result.text)


def test_open_mpi(weft, installation, current, cluster):
    hosts, shell = cluster
    assert_all_right(weft.run(
        [current / "bin/mpirun", "--prefix", current, "--mca", "plm_ssh_agent", shell,
         "--leave-session-attached", "--mca", "mpi_yield_when_idle", 1, "--bind-to", "none",
         "--host", hosts, "-n", 4, built_for(current, installation)], options=RDMA_ONLY))


@pytest.mark.parametrize("layer, own_mistake", [
    # A rank may end before another has flushed its connection to it in MPI_Finalize.
    ("ucx", "failed with IBV_WC_RETRY_EXC_ERR"),
    # rxm replaces the buffer of an unexpected long message twice.
    ("ofi", "entries is full")], ids=["ucx", "ofi"])
def test_mpich(weft, installation, host, mpich, cluster, layer, own_mistake):
    hosts, shell = cluster
    assert_all_right(weft.run(
        [mpich / "bin/mpiexec", "-launcher", "ssh", "-launcher-exec", shell, "-iface",
         host.interface, "-hosts", hosts, "-n", 4, built_for(mpich, installation)],
        {"MPIR_CVAR_CH4_NETMOD": layer}, options=RDMA_ONLY, own_mistake=own_mistake))
