"""Open MPI with more ranks than cores, over Weft and over its own shared memory."""

import time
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
    whole_job: bool

    @property
    def label(self) -> str:
        if not self.on_weft:
            return "Open MPI's shared memory"
        what = f"A job of {self.calls} calls, start to exit" if self.whole_job else "`MPI_Alltoall`"
        return f"{what}, {self.ranks} ranks, {size_text(self.size)} for each pair"

    def take(self, rig: Rig, unit: Unit) -> float:
        command = mpirun(self.ranks, [rig.weft.helper("mpi_alltoall"), self.size, 3, self.calls])
        start = time.perf_counter()
        if self.on_weft:
            result = rig.host.run(rig.weft.run(command, "--require-traffic"), OPEN_MPI)
        else:
            result = rig.host.run(command, SHARED_MEMORY)
        for_each_call = numbers(succeeded(result), "milliseconds")[0]
        return time.perf_counter() - start if self.whole_job else for_each_call


def row(name: str, ranks: int, size: int, calls: int, whole_job: bool = False) -> Row:
    return Row(f"mpi-{name}-{ranks}", Unit.SECONDS if whole_job else Unit.MILLISECONDS,
               AllToAll(ranks, size, calls, True, whole_job),
               AllToAll(ranks, size, calls, False, whole_job), Target("at most", 3))


ROWS = [row("job", 6, 1024, 200, whole_job=True), row("job", 64, 1024, 200, whole_job=True),
        row("small", 6, 1024, 5000), row("small", 64, 1024, 50),
        row("large", 6, 65536, 1000), row("large", 64, 65536, 10)]
