"""Open MPI with more ranks than cores, over Weft and over its own shared memory."""

from dataclasses import dataclass

from bench.measures import Rig, Unit, numbers, size_text
from bench.rows import Row, Target
from harness.host import succeeded
from harness.middleware import OPEN_MPI, mpirun

SHARED_MEMORY = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader"}


@dataclass(frozen=True)
class AllToAll:
    ranks: int
    size: int
    calls: int
    on_weft: bool

    @property
    def label(self) -> str:
        if not self.on_weft:
            return "Open MPI's shared memory"
        return f"`MPI_Alltoall`, {self.ranks} ranks, {size_text(self.size)} for each pair"

    def take(self, rig: Rig, unit: Unit) -> float:
        command = mpirun(self.ranks, [rig.weft.helper("mpi_alltoall"), self.size, self.calls])
        if self.on_weft:
            result = rig.host.run(rig.weft.run(command, "--require-traffic"), OPEN_MPI)
        else:
            result = rig.host.run(command, SHARED_MEMORY)
        return numbers(succeeded(result), unit.name.lower())[0]


def row(name: str, ranks: int, size: int, calls: int) -> Row:
    return Row(f"mpi-{name}-{ranks}", Unit.MILLISECONDS, AllToAll(ranks, size, calls, True),
               AllToAll(ranks, size, calls, False), Target("at most", 3))


ROWS = [row("small", 6, 1024, 5000), row("small", 64, 1024, 50),
        row("large", 6, 65536, 1000), row("large", 64, 65536, 10)]
