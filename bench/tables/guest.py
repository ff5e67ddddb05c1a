"""Stock perftest on Weft beside Linux's rxe and siw, all inside one emulated guest."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from bench.measures import PERFTEST_LISTENER, Perftest, Rig, Unit
from bench.rows import MIB, Row, Target
from harness.guest import Guest, booted
from harness.host import succeeded
from harness.process import Command

RXE_ADDRESS, WEFT_ADDRESS = "10.78.0.1", "10.79.0.1"

# rdma_cm picks a device by address, so rxe gets an interface beside siw's. Weft gets a namespace,
# because rxe holds RoCE's UDP port in the first one.
SET_UP = f"""
modprobe -a rdma_rxe dummy
ip link add for-rxe up mtu 9000 type dummy
ip address add {RXE_ADDRESS}/24 dev for-rxe
rdma link add rxe0 type rxe netdev for-rxe
ip netns add weft
ip -n weft link set lo up
ip -n weft link add for-weft up mtu 9000 type dummy
ip -n weft address add {WEFT_ADDRESS}/24 dev for-weft
"""


@contextmanager
def prepared() -> Iterator[None]:
    """These rows run inside it. Both ends of perftest spin, so each gets a processor."""
    with booted("siw", processors=2):
        with closing(Guest()) as guest:
            succeeded(guest.start(["sh", "-ec", SET_UP]).finish())
        yield


def _figure(perftest: Perftest, command: Command, enter: Command, address: str,
            unit: Unit) -> float:
    with closing(Guest(enter)) as guest:
        server = guest.serve(command, PERFTEST_LISTENER)
        client = succeeded(guest.start([*command, address]).finish())
        succeeded(server.finish())
    return perftest.figure(client, unit)


@dataclass(frozen=True)
class OnWeft:
    perftest: Perftest

    @property
    def label(self) -> str:
        return f"{self.perftest.label}, emulated"

    def take(self, rig: Rig, unit: Unit) -> float:
        command = rig.weft.run(self.perftest.command(unit), *self.perftest.weft_options)
        return _figure(self.perftest, command, ["nsenter", "--net=/run/netns/weft"], WEFT_ADDRESS,
                       unit)


@dataclass(frozen=True)
class OnLinux:
    label: str
    perftest: Perftest
    address: str

    def take(self, rig: Rig, unit: Unit) -> float:
        return _figure(self.perftest, self.perftest.command(unit), [], self.address, unit)


def rows(name: str, unit: Unit, perftest: Perftest, ahead: Target) -> list[Row]:
    rxe = OnLinux("rxe", replace(perftest, arguments=("-d", "rxe0", "-x", "1")), RXE_ADDRESS)
    siw = OnLinux("siw", replace(perftest, arguments=("-d", "siw0", "-R")), Guest.address)
    roce = replace(perftest, weft_options=("--wire", "roce"))
    iwarp = replace(perftest, weft_options=("--wire", "iwarp"), arguments=("-R",))
    return [Row(f"guest-{kind}-{name}", unit, OnWeft(ours), theirs, ahead, in_guest=True)
            for kind, ours, theirs in (("rxe", perftest, rxe), ("siw", perftest, siw),
                                       ("roce", roce, rxe), ("iwarp", iwarp, siw))]


ROWS = [
    *rows("lat", Unit.MICROSECONDS, Perftest("ib_send_lat", 8, 500), Target("under", 1)),
    *rows("bw", Unit.GIGABYTES_PER_SECOND, Perftest("ib_write_bw", MIB, 30), Target("over", 1)),
]
