"""Linux mounts diod over RDMA, through the bridge."""

import hashlib
import random
import tempfile
from pathlib import Path

import pytest

from harness import diod
from harness.bridges import stop_bridge
from harness.host import succeeded

DRIVERS = ["rxe", "siw"]
SIZES = [0, 1, 4096, 131_073, 3 << 19]


@pytest.fixture
def export():
    with tempfile.TemporaryDirectory(prefix="weft-9p-", dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o1777)
        (folder / "many").mkdir()
        (folder / "many").chmod(0o755)
        for number in range(1000):
            (folder / "many" / f"entry-{number}").touch()
        for size in SIZES:
            (folder / f"in-{size}").write_bytes(random.Random(size).randbytes(size))
            (folder / f"in-{size}").chmod(0o644)
        yield folder


@pytest.mark.parametrize("msize", ["", ",msize=8192", ",msize=1048576"],
                         ids=["default", "small", "largest"])
def test_linux_mounts_diod(ours, linux, installation, export, msize):
    ours.serve([*diod.server(export), "--allsquash"], diod.LISTENER)
    # There is no DNS here, and diod drops a client whose name it cannot look up.
    bridge = ours.start([installation.weft, "bridge", "9p", "--listen", f"rdma://{ours.address}",
                         "--to", f"tcp://127.0.0.1:{diod.PORT}", "--source", "127.0.0.1"])
    bridge.await_output("Listening on")

    entries, *digests = succeeded(linux.start(["bash", "-ec", f"""
        modprobe 9pnet_rdma
        place=$(mktemp -d)
        mount -t 9p -o trans=rdma,port=5640,aname={export},access=any{msize} {ours.address} $place
        trap 'cd / && umount $place' EXIT
        cd $place
        ls -f many | grep -c entry-
        for size in {" ".join(map(str, SIZES))}; do
            sha256sum <in-$size
            dd if=in-$size of=out-$size bs=2M status=none &
        done
        wait"""]).finish()).out.splitlines()

    assert entries == "1000"
    for size, digest in zip(SIZES, digests, strict=True):
        data = (export / f"in-{size}").read_bytes()
        assert digest.split()[0] == hashlib.sha256(data).hexdigest()
        assert (export / f"out-{size}").read_bytes() == data
    assert stop_bridge(bridge) == ""
