"""SEND latency and bandwidth on one host at each message size, beside UCX."""

from dataclasses import dataclass

from bench.measures import Perftest, Ucx, Unit, size_text
from bench.report import Samples, markdown
from bench.rows import Row, Target

SIZES = [1 << power for power in range(3, 24)]
BANDWIDTH_TARGET = Target("at least", 1)
HEADINGS = ["Size", "`ib_send_lat`", "UCX `tag_lat`", "Ratio", "`ib_send_bw`", "UCX `tag_bw`",
            "Ratio (range)", "Result"]


def _iterations(size: int, of_the_smallest: int, volume: int) -> int:
    """A message costs a fixed time and a time for each byte, so all sizes run about as long."""
    return volume // (size + volume // of_the_smallest)


@dataclass(frozen=True)
class Point:
    size: int
    latency: Samples
    bandwidth: Samples

    def cells(self) -> list[str]:
        return [size_text(self.size), *self.latency.figures(), f"{self.latency.judged:.2f}x",
                *self.bandwidth.figures(), self.bandwidth.ratio(), self.bandwidth.verdict()]


def point(size: int) -> Point:
    """It has no samples yet."""
    trips = _iterations(size, 30_000, 192 << 20)
    messages = _iterations(size, 3_000_000, 1 << 30)
    name = size_text(size)
    return Point(
        size,
        Samples(Row(f"latency at {name}", Unit.MICROSECONDS, Perftest("ib_send_lat", size, trips),
                    Ucx("tag_lat", size, trips), None)),
        Samples(Row(f"bandwidth at {name}", Unit.GIGABYTES_PER_SECOND,
                    Perftest("ib_send_bw", size, messages), Ucx("tag_bw", size, messages),
                    BANDWIDTH_TARGET)))


def table(points: list[Point]) -> str:
    return markdown(HEADINGS, [each.cells() for each in points])


def verdict(points: list[Point]) -> str:
    missed = [size_text(each.size) for each in points if not each.bandwidth.is_met]
    worst = min(points, key=lambda each: each.bandwidth.judged)
    return (f"`ib_send_bw` {BANDWIDTH_TARGET.relation} {BANDWIDTH_TARGET.limit:g}x UCX at every"
            f" size measured: {'**missed** at ' + ', '.join(missed) if missed else 'met'}."
            f" The lowest is {worst.bandwidth.judged:.2f}x, at {size_text(worst.size)}.")
