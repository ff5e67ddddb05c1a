"""UCX, Open MPI, libfabric and uDAPL, each with every other transport switched off."""

import re

import pytest

from harness.host import TcpListener
from harness.middleware import OPEN_MPI, UCX, mpirun


@pytest.mark.parametrize("test, size", [
    ("tag_lat", 8), ("tag_bw", 8), ("tag_bw", 1 << 20), ("ucp_put_lat", 8), ("ucp_put_bw", 65536),
    ("ucp_get", 65536), ("ucp_add", 8), ("ucp_fadd", 8), ("ucp_swap", 8), ("ucp_cswap", 8)])
def test_ucx_perftest(weft, host, test, size):
    client = ["ucx_perftest", host.ipv4, "-t", test, "-s", size, "-n", 500, "-w", 10]
    sides = weft.pair(["ucx_perftest"], client, TcpListener(13337), UCX)
    assert re.search(r"^Final: +500 ", sides[1].out, re.MULTILINE)
    for side in sides:
        assert not re.search(r"UCX +(ERROR|WARN)", side.text)


@pytest.mark.parametrize("ranks", [4, 16])
def test_open_mpi(weft, installation, ranks):
    result = weft.run(mpirun(ranks, [installation.helper("mpi_check")]), OPEN_MPI, timeout=300)
    for pattern in ("point-to-point", "collectives", "one-sided"):
        assert f"{pattern}: {ranks} ranks, 8 to {8 << 20} bytes, 0 wrong" in result.out
    assert not re.search(r"UCX +ERROR", result.text)


@pytest.mark.parametrize("endpoint, provider", [
    ("msg", "verbs"), ("dgram", "verbs"), ("rdm", "verbs;ofi_rxm")])
def test_libfabric_pingpong(weft, host, endpoint, provider):
    command = ["fi_pingpong", "-c", "-p", provider, "-e", endpoint]
    env = {"FI_PROVIDER": "verbs,ofi_rxm"}
    for side in weft.pair(command, [*command, host.ipv4], TcpListener(47592), env):
        largest = "1k" if endpoint == "dgram" else "1m"
        for size in ("64", largest):
            assert re.search(rf"^{size} +10 +=10 ", side.out, re.MULTILINE)


@pytest.fixture
def dapl(host):
    registry = host.home / "dat.conf"
    registry.write_text(
        f'cma u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "{host.ipv4} 0" ""\n'
        'ucm u2.0 nonthreadsafe default libdaploucm.so.2 dapl.2.0 "weft0 1" ""\n')
    registry.chmod(0o644)
    return {"DAT_OVERRIDE": str(registry)}


DTEST_PORT = 15828
# With ucm, dtest and dtestx take a LID of 0 for no address at all, on rxe too.
DAPL_LINKS = {"cma": ["--link", "ethernet"], "ucm": ["--link", "infiniband"]}


@pytest.mark.parametrize("provider", ["cma", "ucm"])
def test_dapl_dtest(weft, host, dapl, provider):
    command = ["dtest", "-P", provider, "-b", 65536]
    for side in weft.pair([*command, "-s"], [*command, "-h", host.ipv4],
                          TcpListener(DTEST_PORT), dapl, options=DAPL_LINKS[provider]):
        assert "DAPL Test Complete. PASSED" in side.out


def test_dapl_unreliable_datagrams_leave_no_address_handle(weft, installation, host, dapl):
    """A handle left behind makes ibv_dealloc_pd fail, which Weft would explain on stderr."""
    def dtestx(*words):
        return weft.command(["stdbuf", "-oL", "dtestx", "-P", "ucm", "-u", *words],
                            DAPL_LINKS["ucm"])

    # With any logging on, the provider builds a message from an endpoint that is already torn
    # down if the peer's disconnect arrives during dat_ia_close, and crashes.
    dapl.update(DAPL_DBG_TYPE="0", DAPL_DBG_LEVEL="0")
    server = host.serve(dtestx("-s", "-v"), TcpListener(DTEST_PORT), dapl)
    # The server hands out its address before it listens, and the client never tries twice.
    held = {**dapl, "LD_PRELOAD": str(installation.helper("held_connect.so"))}
    client = host.start(dtestx("-c", "-h", host.ipv4), held, interactive=True)
    server.await_output("dat_psp_create success")
    for side in (weft.clean(client.finish()), weft.clean(server.finish())):
        assert re.search("IB extension test - .* PASSED", side.out)
        assert "busy" not in side.text
