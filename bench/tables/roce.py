"""Verbs between two hosts, over RoCE v2."""

from dataclasses import dataclass, replace

from bench.measures import Perftest, Ucx, Unit
from bench.rows import MIB, TCP_PINGPONG, TCP_STREAM, Row, Target
from harness.process import Command


@dataclass(frozen=True)
class ManyQueuePairs(Perftest):
    """`iterations` is the total, which is what perftest prints. It is told each queue pair's."""

    queue_pairs: int = 1

    @property
    def label(self) -> str:
        return f"{super().label}, {self.queue_pairs:,} busy QPs"

    def command(self, unit: Unit) -> Command:
        each = Perftest(self.program, self.size, self.iterations // self.queue_pairs)
        return [*each.command(unit), "-q", self.queue_pairs, "-t", 16]


ROCE_ROWS = [
    Row("roce-send-lat", Unit.MICROSECONDS, Perftest("ib_send_lat", 8, 50_000),
        TCP_PINGPONG, Target("at most", 1.2), 9000),
    Row("roce-write-lat", Unit.MICROSECONDS, Perftest("ib_write_lat", 8, 50_000),
        TCP_PINGPONG, Target("at most", 3), 9000),
    Row("roce-send-rate", Unit.MILLIONS_PER_SECOND, Perftest("ib_send_bw", 8, 500_000),
        Ucx("tag_bw", 8, 300_000, "tcp"), Target("at least", 3), 9000),
    Row("roce-write-bw", Unit.GIGABYTES_PER_SECOND, Perftest("ib_write_bw", MIB, 2000),
        TCP_STREAM, Target("at least", 0.8), 9000),
    Row("roce-write-bw-reno", Unit.GIGABYTES_PER_SECOND, Perftest("ib_write_bw", MIB, 2000),
        TCP_STREAM, Target("at least", 0.8), 9000, reno=True),
    Row("roce-read-bw", Unit.GIGABYTES_PER_SECOND, Perftest("ib_read_bw", MIB, 2000),
        TCP_STREAM, Target("at least", 0.5), 9000),
    Row("roce-many-qps", Unit.GIGABYTES_PER_SECOND,
        ManyQueuePairs("ib_write_bw", 64 << 10, 32_000, queue_pairs=1000),
        Perftest("ib_write_bw", 64 << 10, 32_000), Target("at least", 0.8), 9000),
]

ROWS = [*ROCE_ROWS,
        *(replace(row, name=f"{row.name}-1024", target=None, link_mtu=1500) for row in ROCE_ROWS)]
