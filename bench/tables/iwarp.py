"""Verbs between two hosts, over iWARP."""

from dataclasses import replace

from bench.measures import Perftest, Ucx, Unit
from bench.rows import MIB, TCP_PINGPONG, TCP_STREAM, Row, Target


def rows(*options: str) -> list[Row]:
    def perftest(program: str, size: int, iterations: int) -> Perftest:
        return Perftest(program, size, iterations, ("--wire", "iwarp", *options), ("-R",))

    return [
        Row("iwarp-send-lat", Unit.MICROSECONDS, perftest("ib_send_lat", 8, 50_000),
            TCP_PINGPONG, Target("at most", 1.2), 9000),
        Row("iwarp-send-rate", Unit.MILLIONS_PER_SECOND, perftest("ib_send_bw", 8, 1_000_000),
            Ucx("tag_bw", 8, 100_000, "tcp"), Target("at least", 5), 9000),
        Row("iwarp-write-bw", Unit.GIGABYTES_PER_SECOND, perftest("ib_write_bw", MIB, 3000),
            TCP_STREAM, Target("at least", 1.0), 9000),
        Row("iwarp-write-bw-reno", Unit.GIGABYTES_PER_SECOND, perftest("ib_write_bw", MIB, 3000),
            TCP_STREAM, Target("at least", 1.0), 9000, reno=True),
        Row("iwarp-read-bw", Unit.GIGABYTES_PER_SECOND, perftest("ib_read_bw", MIB, 3000),
            TCP_STREAM, Target("at least", 0.85), 9000)]


ROWS = [*rows(), *(replace(row, name=f"{row.name}-crc", target=None) for row in rows("--mpa-crc"))]
