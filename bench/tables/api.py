"""The C++ API against the verbs that it is built on."""

from dataclasses import dataclass

from bench.measures import Rig, Unit, numbers
from bench.rows import Row, Target
from harness.host import CmListener

PORT = 7471


@dataclass(frozen=True)
class PingPong:
    label: str
    interface: str

    def take(self, rig: Rig, unit: Unit) -> float:
        server, client = (
            rig.weft.run([rig.weft.helper("api_pingpong"), self.interface, role, PORT])
            for role in ("server", "client"))
        _, asked = rig.pair(server, client, CmListener(PORT))
        return numbers(asked, unit.name.lower())[0]


ROWS = [
    Row("api-lat", Unit.MICROSECONDS, PingPong("Ping-pong through the C++ API, 8 B", "api"),
        PingPong("the same loop on raw verbs", "verbs"), Target("at most", 1.05)),
]
