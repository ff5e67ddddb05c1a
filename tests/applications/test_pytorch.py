"""PyTorch's RPC and Gloo."""

from harness.host import TcpListener

STORE_PORT = 29500


def test_rpc(weft, host, other, pytorch, client_script):
    worker = [pytorch / "bin/python", client_script("torch_rpc.py")]
    env = {"TP_SOCKET_IFNAME": host.interface, "GLOO_SOCKET_IFNAME": host.interface}
    for side in weft.pair([*worker, 0, host.ipv4], [*worker, 1, host.ipv4], TcpListener(STORE_PORT),
                          env, client_host=other):
        assert "3 sums are right" in side.out


def test_gloo_uses_rdma_or_says_that_it_cannot(weft, host, other, pytorch, client_script):
    """Not every build has Gloo's verbs transport. One without must not pass over TCP."""
    program = [pytorch / "bin/python", client_script("torch_gloo.py")]
    env = {"GLOO_SOCKET_IFNAME": host.interface}
    ranks = [place.start(weft.command([*program, rank, host.ipv4], ["--rdma-only"]), env)
             for rank, place in enumerate((host, other))]
    results = [rank.finish() for rank in ranks]
    if b"gloo9transport7ibverbs" in (pytorch / "lib/libtorch_cpu.so").read_bytes():
        assert all("the sum is right" in weft.clean(result).out for result in results)
    else:
        assert all(result.status == 1 for result in results)
        assert "unsupported gloo device" in results[0].err + results[1].err
