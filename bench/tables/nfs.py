"""A large NFS read by libnfs from nfs-ganesha, through two bridges and through two TCP relays."""

import os
import time
from contextlib import closing
from dataclasses import dataclass

from bench.measures import Rig, Unit
from bench.rows import MIB, Row, Target
from harness import ganesha
from harness.bridges import BridgePair
from harness.host import Host, TcpListener, succeeded
from harness.network import Network

SIZE = 256 * MIB
READS = 4


def start_relays(host: Host) -> int:
    """They move as much at a time as NFS does. Gives the port for clients."""
    target = ganesha.NFS_PORT
    for port in (7002, 7001):
        host.serve(["socat", "-b", MIB, f"TCP-LISTEN:{port},bind=127.0.0.1,fork,nodelay",
                    f"TCP:127.0.0.1:{target},nodelay"], TcpListener(port))
        target = port
    return target


@dataclass(frozen=True)
class NfsRead:
    """On a host of its own, since the server needs privileges there."""

    label: str
    bridged: bool

    def take(self, rig: Rig, unit: Unit) -> float:
        with closing(Network(rig.weft, 1)) as network:
            host = network.add_host()
            file = ganesha.Ganesha(network.administrator(host)).folder / "large"
            file.write_bytes(os.urandom(MIB) * (SIZE // MIB))
            file.chmod(0o644)
            port = (BridgePair(rig.weft, host, "nfs", "auto", ganesha.NFS_PORT).port
                    if self.bridged else start_relays(host))
            read = ["sh", "-c", 'exec nfs-cat "$0" >/dev/null', ganesha.url(file.name, 3, port)]
            succeeded(host.run(read))
            start = time.perf_counter()
            for _ in range(READS):
                succeeded(host.run(read))
            return READS * SIZE / (time.perf_counter() - start) / 1e9


# nfs-ganesha needs the real root.
ROWS = [] if os.geteuid() != 0 else [
    Row("nfs-read", Unit.GIGABYTES_PER_SECOND,
        NfsRead("`nfs-cat` of 256 MiB through two bridges", bridged=True),
        NfsRead("the same through two `socat` relays", bridged=False), Target("at least", 0.7)),
]
