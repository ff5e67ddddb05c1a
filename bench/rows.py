"""What is measured, beside what, and the target. Each module in tables/ has a list ROWS."""

import operator
import pkgutil
from dataclasses import dataclass
from importlib import import_module

from bench import tables
from bench.measures import Measure, Tcp, Unit

MIB = 1 << 20
RELATIONS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt,
             "over": operator.gt}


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
    in_guest: bool = False  # it needs root, and runs only on request
    reno: bool = False  # the two hosts' TCP does not pace, whatever this machine's default is

    @property
    def network(self) -> tuple[int | None, bool]:
        return self.link_mtu, self.reno

    @property
    def label(self) -> str:
        if self.link_mtu is None:
            return self.weft.label
        return f"{self.weft.label}, two hosts, link MTU {self.link_mtu}" + ", Reno" * self.reno


TCP_PINGPONG = Tcp("busy-polled TCP ping-pong", "pingpong")
TCP_STREAM = Tcp("one TCP stream", "stream")


def all_rows() -> list[Row]:
    return [row for module in pkgutil.iter_modules(tables.__path__)
            for row in import_module(f"{tables.__name__}.{module.name}").ROWS]
