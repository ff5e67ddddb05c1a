"""Open MPI with more ranks than cores, over Weft and over its own shared memory."""

from dataclasses import dataclass
from enum import Enum

from bench.measures import Rig, Unit, numbers, size_text
from bench.rows import Row, Target
from harness.host import succeeded
from harness.middleware import OPEN_MPI, mpirun

# Libraries connect a pair of ranks when it first talks, and finish during later calls.
CALLS_TO_CONNECT = 3
# UCX asks for a completion with every 64th send to a peer, and its pools grow until they come.
CALLS_TO_SETTLE = 150


class Transport(Enum):
    WEFT = "Weft"
    VADER = "Open MPI's `vader`"
    UCX = "Open MPI on UCX's shared memory"


SETTINGS = {
    Transport.WEFT: OPEN_MPI,
    Transport.VADER: {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader"},
    Transport.UCX: {**OPEN_MPI, "UCX_TLS": "sm,self"},
}


@dataclass(frozen=True)
class AllToAll:
    transport: Transport
    ranks: int
    size: int
    untimed_calls: int
    calls: int

    @property
    def label(self) -> str:
        if self.transport is Transport.VADER:
            return str(self.transport.value)
        control = "" if self.transport is Transport.WEFT else f", control: {self.transport.value}"
        return (f"`MPI_Alltoall`, {self.ranks} ranks, {size_text(self.size)} for each pair,"
                f" {self.calls} calls after {self.untimed_calls}{control}")

    def take(self, rig: Rig, unit: Unit) -> float:
        command = mpirun(self.ranks, [rig.weft.helper("mpi_alltoall"), self.size,
                                      self.untimed_calls, self.calls])
        if self.transport is Transport.WEFT:
            command = rig.weft.run(command, "--require-traffic")
        result = succeeded(rig.host.run(command, SETTINGS[self.transport]))
        return numbers(result, unit.name.lower())[0]


def row(name: str, shape: tuple[int, int, int, int], most: float | None,
        transport: Transport = Transport.WEFT) -> Row:
    return Row(f"mpi-{name}", Unit.MILLISECONDS, AllToAll(transport, *shape),
               AllToAll(Transport.VADER, *shape), Target("at most", most) if most else None)


ROWS = [row("small", (48, 1024, CALLS_TO_CONNECT, 50), 2),
        row("small-settled", (48, 1024, CALLS_TO_SETTLE, 100), 2),
        row("small-control", (48, 1024, CALLS_TO_SETTLE, 100), None, Transport.UCX),
        row("large", (6, 65536, CALLS_TO_CONNECT, 1000), 2.5)]
