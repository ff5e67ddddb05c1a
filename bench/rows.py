"""The table: what is measured, beside what, and the target."""

import operator
from dataclasses import dataclass, replace

from bench.measures import Bare, Idle, Measure, Perftest, Tcp, Ucx, Unit

MIB = 1 << 20
PATH_MTUS = {9000: 4096, 1500: 1024}
RELATIONS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}


@dataclass(frozen=True)
class Target:
    relation: str
    limit: float

    def is_met_by(self, figure: float) -> bool:
        return bool(RELATIONS[self.relation](figure, self.limit))


@dataclass(frozen=True)
class Row:
    name: str
    unit: Unit
    weft: Measure
    peer: Measure | None
    target: Target | None  # for the ratio to the peer, or without a peer for the figure itself
    link_mtu: int | None = None  # between two hosts on a bridge; None for one host

    @property
    def label(self) -> str:
        if self.link_mtu is None:
            return self.weft.label
        return f"{self.weft.label}, two hosts, MTU {PATH_MTUS[self.link_mtu]}"


TCP_PINGPONG = Tcp("busy-polled TCP ping-pong", "pingpong")
TCP_STREAM = Tcp("one TCP stream", "stream")

LOCAL_ROWS = [
    Row("send-lat", Unit.MICROSECONDS, Perftest("ib_send_lat", 8, 200_000),
        Ucx("tag_lat", 8, 1_000_000), Target("at most", 1.5)),
    Row("send-rate", Unit.MILLIONS_PER_SECOND, Perftest("ib_send_bw", 8, 5_000_000),
        Ucx("tag_bw", 8, 5_000_000), Target("at least", 0.5)),
    Row("write-lat", Unit.MICROSECONDS, Perftest("ib_write_lat", 8, 50_000),
        Bare("`process_vm_writev` ping-pong", "vm_pingpong"), Target("at most", 1.5)),
    Row("write-bw", Unit.GIGABYTES_PER_SECOND, Perftest("ib_write_bw", MIB, 5000),
        Ucx("tag_bw", MIB, 5000), Target("at least", 0.9)),
    Row("read-bw", Unit.GIGABYTES_PER_SECOND, Perftest("ib_read_bw", MIB, 5000),
        Ucx("tag_bw", MIB, 5000), Target("at least", 0.9)),
    Row("rings-write-lat", Unit.MICROSECONDS,
        Perftest("ib_write_lat", 8, 10_000, ("--rings-only",)),
        TCP_PINGPONG, Target("under", 3)),
    Row("rings-write-bw", Unit.GIGABYTES_PER_SECOND,
        Perftest("ib_write_bw", MIB, 3000, ("--rings-only",)),
        TCP_STREAM, None),
    Row("idle-cpu", Unit.PERCENT_OF_A_CORE, Idle("Idle and connected: CPU"),
        None, Target("under", 1)),
    Row("idle-memory", Unit.MEBIBYTES, Idle("Idle and connected: added resident memory"),
        None, Target("under", 8)),
]

ROCE_ROWS = [
    Row("roce-send-lat", Unit.MICROSECONDS, Perftest("ib_send_lat", 8, 50_000),
        TCP_PINGPONG, Target("at most", 1.5), 9000),
    Row("roce-send-rate", Unit.MILLIONS_PER_SECOND, Perftest("ib_send_bw", 8, 500_000),
        Ucx("tag_bw", 8, 300_000, "tcp"), Target("at least", 3), 9000),
    Row("roce-write-bw", Unit.GIGABYTES_PER_SECOND, Perftest("ib_write_bw", MIB, 2000),
        TCP_STREAM, Target("at least", 0.5), 9000),
    Row("roce-read-bw", Unit.GIGABYTES_PER_SECOND, Perftest("ib_read_bw", MIB, 2000),
        TCP_STREAM, Target("at least", 0.5), 9000),
]

ROWS = [*LOCAL_ROWS, *ROCE_ROWS,
        *(replace(row, name=f"{row.name}-1024", target=None, link_mtu=1500) for row in ROCE_ROWS)]
