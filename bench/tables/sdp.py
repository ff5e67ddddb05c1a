"""The SDP stream class on one host."""

from dataclasses import dataclass

from bench.measures import Rig, Unit, numbers
from bench.rows import TCP_PINGPONG, TCP_STREAM, Row, Target
from harness.host import CmListener

PORT = 7471


@dataclass(frozen=True)
class Sdp:
    label: str
    mode: str

    def take(self, rig: Rig, unit: Unit) -> float:
        server, client = (
            rig.weft.run([rig.weft.helper("sdp_peer"), self.mode, role, f"{rig.address}:{PORT}"])
            for role in ("server", "client"))
        _, result = rig.pair(server, client, CmListener(PORT))
        return numbers(result, unit.name.lower())[0]


ROWS = [
    Row("sdp-lat", Unit.MICROSECONDS, Sdp("SDP ping-pong, 8 B", "pingpong"),
        TCP_PINGPONG, Target("at most", 0.3)),
    Row("sdp-bw", Unit.GIGABYTES_PER_SECOND, Sdp("SDP stream, 1 MiB writes", "stream"),
        TCP_STREAM, Target("at least", 1)),
]
