"""Many queue pairs, regions, connections, peers and threads, each beside a smaller number."""

import time
from dataclasses import dataclass

from bench.measures import OnWeft, Rig, Unit
from bench.rows import Row, Target
from harness.host import CmListener, succeeded


@dataclass(frozen=True)
class Connections:
    count: int

    @property
    def label(self) -> str:
        return f"`cmtime`: {self.count:,} connections set up and torn down"

    def take(self, rig: Rig, unit: Unit) -> float:
        server = rig.host.serve(rig.weft.run(["cmtime", "-c", self.count]), CmListener(7471))
        start = time.perf_counter()
        succeeded(rig.host.run(rig.weft.run(["cmtime", "-c", self.count, "-s", rig.address])))
        seconds = time.perf_counter() - start
        server.stop()
        return self.count / seconds / 1e3


def crowd(label: str, queue_pairs: int = 1, regions: int = 1, figure: str | None = None) -> OnWeft:
    return OnWeft(label, "scale_peer", (queue_pairs, regions), figure=figure)


def flat_cost(name: str, unit: Unit, what: str, figure: str | None = None) -> Row:
    many, tenth = 100_000, 10_000
    return Row(f"{name}-{many}", unit, crowd(f"{what} {many:,} QPs", many, figure=figure),
               crowd(f"with {tenth:,}", tenth, figure=figure), Target("at most", 1.2))


def two_threads(name: str, what: str, contexts: str, target: Target | None, *options: str) -> Row:
    label = f"8 B rate of two threads, {what}"
    return Row(name, Unit.MILLIONS_PER_SECOND,
               OnWeft(label, "threads_peer", (2, contexts), options),
               OnWeft("one thread", "threads_peer", (1, contexts), options), target)


def empty_poll(label: str, peers: int) -> OnWeft:
    return OnWeft(label, "counted_peer", ("idle", peers), figure="poll")


def footprint(name: str, messages: int, target: Target | None) -> Row:
    label = f"Shared memory of a pair after {messages:,} small messages each way"
    return Row(name, Unit.KIBIBYTES, OnWeft(label, "footprint_peer", (messages,)), None, target)


ALONE = crowd("with one of each")

ROWS = [
    *(Row(f"qp-memory-{count}", Unit.KIBIBYTES, crowd(f"Memory for each of {count:,} QPs", count),
          None, Target("at most", 16)) for count in (1000, 10_000)),
    flat_cost("qp-memory", Unit.KIBIBYTES, "Memory for each of"),
    flat_cost("qp-set-up", Unit.MICROSECONDS, "Set-up of each of", "set_up_microseconds"),
    *(Row(f"qp-lat-{count}", Unit.MICROSECONDS, crowd(f"SEND latency among {count:,} QPs", count),
          ALONE, Target("at most", 1.2)) for count in (1000, 10_000)),
    flat_cost("qp-lat", Unit.MICROSECONDS, "SEND latency among"),
    *(Row(f"region-lat-{count}", Unit.MICROSECONDS,
          crowd(f"SEND latency among {count:,} regions", regions=count), ALONE, None)
      for count in (10_000, 100_000)),
    *(Row(f"connections-{count}", Unit.THOUSANDS_PER_SECOND, Connections(count), None,
          Target("at least", 5)) for count in (1000, 10_000)),
    two_threads("threads-shared", "one context and region", "shared", Target("at least", 1.8)),
    two_threads("threads-separate", "a context each", "separate", Target("at least", 1.8)),
    *(two_threads(f"threads-{wire}", f"one context and region, `--wire {wire}`", "shared", None,
                  "--wire", wire) for wire in ("roce", "iwarp")),
    Row("idle-peers", Unit.INSTRUCTIONS, empty_poll("Empty poll with 256 idle peer processes", 256),
        empty_poll("with 1", 1), Target("at most", 1.2)),
    footprint("pair-memory", 16, Target("at most", 64)),
    footprint("pair-memory-busy", 100_000, None),
]
