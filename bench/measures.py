"""Each measure runs programs once and gives one figure."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

from harness.host import CmListener, Host, Listener, TcpListener, succeeded
from harness.installation import Installation
from harness.process import PATIENCE, Command, Failed, Result

PERFTEST_LISTENER = TcpListener(18515)


class Unit(Enum):
    MICROSECONDS = "µs"
    MILLISECONDS = "ms"
    SECONDS = "s"
    MILLIONS_PER_SECOND = "M/s"
    GIGABYTES_PER_SECOND = "GB/s"
    PERCENT_OF_A_CORE = "% of a core"
    MEBIBYTES = "MiB"
    KIBIBYTES = "KiB"
    THOUSANDS_PER_SECOND = "k/s"
    INSTRUCTIONS = "instructions"


@dataclass(frozen=True)
class Rig:
    """Servers run on `host`. Their clients run on `client_host` and find them at `address`."""

    weft: Installation
    host: Host
    client_host: Host
    address: str

    def pair(self, server: Command, client: Command, listener: Listener,
             env: dict[str, str] | None = None) -> tuple[Result, Result]:
        serving = self.host.serve(server, listener, env)
        asked = succeeded(self.client_host.run(client, env))
        return succeeded(serving.finish()), asked


class Measure(Protocol):
    @property
    def label(self) -> str:
        """Names it in the table."""

    def take(self, rig: Rig, unit: Unit) -> float:
        """Runs it once."""


def numbers(result: Result, start: str) -> list[float]:
    """Those that follow `start` on the last line that begins with it."""
    lines = re.findall(rf"^\s*{start}([-\d.,\t ]+)$", result.out, re.MULTILINE)
    if not lines:
        raise Failed(f"no figures in the output of:\n{result}")
    return [float(word) for word in lines[-1].replace(",", " ").split()]


def size_text(size: int) -> str:
    for shift, unit in ((20, "MiB"), (10, "KiB")):
        if size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} B"


@dataclass(frozen=True)
class Perftest:
    program: str
    size: int
    iterations: int
    weft_options: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        options = [f"`{' '.join(self.weft_options)}`"] if self.weft_options else []
        command = " ".join((self.program, *self.arguments))
        return ", ".join([f"`{command}`", size_text(self.size), *options])

    def take(self, rig: Rig, unit: Unit) -> float:
        command = rig.weft.run(self.command(unit), *self.weft_options)
        _, client = rig.pair(command, [*command, rig.address], PERFTEST_LISTENER)
        return self.figure(client, unit)

    def command(self, unit: Unit) -> Command:
        """The server's. A client adds the server's address."""
        return [self.program, "-F", "-s", self.size, "-n", self.iterations, *self.arguments,
                *([] if unit is Unit.MICROSECONDS else ["--noPeak"])]

    def figure(self, client: Result, unit: Unit) -> float:
        # Latency: least, most, median, ... Bandwidth: peak, mean MiB/s, millions of messages/s.
        _, second, third, *_ = numbers(client, rf"{self.size}\s+{self.iterations}\s")
        if third == 0:
            raise Failed(f"perftest could not calibrate its clock:\n{client}")
        return second * (1 << 20) / 1e9 if unit is Unit.GIGABYTES_PER_SECOND else third


@dataclass(frozen=True)
class Ucx:
    test: str
    size: int
    iterations: int
    transports: str = "sm"

    @property
    def label(self) -> str:
        return f"UCX `{self.test}` on `{self.transports}`"

    def take(self, rig: Rig, unit: Unit) -> float:
        command: Command = ["ucx_perftest", rig.address, "-t", self.test, "-s", self.size,
                            "-n", self.iterations, "-w", self.iterations // 10]
        _, client = rig.pair(["ucx_perftest"], command, TcpListener(13337),
                             {"UCX_TLS": self.transports})
        _, median_latency, *_, overall_rate = numbers(client, "Final:")
        if unit is Unit.MICROSECONDS:
            return median_latency
        if unit is Unit.MILLIONS_PER_SECOND:
            return overall_rate / 1e6
        return overall_rate * self.size / 1e9


@dataclass(frozen=True)
class Bare:
    """One of the programs in peers/, without Weft."""

    label: str
    program: str

    def take(self, rig: Rig, unit: Unit) -> float:
        result = succeeded(rig.host.run([rig.weft.helper(self.program)]))
        return numbers(result, unit.name.lower())[0]


@dataclass(frozen=True)
class OnWeft:
    """One of the programs in peers/, under Weft."""

    label: str
    program: str
    arguments: tuple[str | int, ...]
    weft_options: tuple[str, ...] = ()
    figure: str | None = None  # the name of its line; by default the unit's

    def take(self, rig: Rig, unit: Unit) -> float:
        command = rig.weft.run([rig.weft.helper(self.program), *self.arguments], *self.weft_options)
        result = succeeded(rig.host.run(command, timeout=5 * PATIENCE))
        return numbers(result, self.figure or unit.name.lower())[0]


@dataclass(frozen=True)
class Tcp:
    label: str
    mode: str

    def take(self, rig: Rig, unit: Unit) -> float:
        port = 5201
        command: Command = [rig.weft.helper("tcp_peer"), self.mode]
        _, client = rig.pair([*command, "server", rig.address, port],
                             [*command, "client", rig.address, port], TcpListener(port))
        return numbers(client, unit.name.lower())[0]


@dataclass(frozen=True)
class Idle:
    """The costlier of two connected processes. Memory is the excess over a run without Weft."""

    label: str

    def take(self, rig: Rig, unit: Unit) -> float:
        program, port = rig.weft.helper("idle_peer"), 7471
        sides = rig.pair(rig.weft.run([program, "server", port]),
                         rig.weft.run([program, "client", port]), CmListener(port))
        if unit is Unit.PERCENT_OF_A_CORE:
            return max(numbers(side, "percent_of_a_core")[0] for side in sides)
        alone = succeeded(rig.host.run([program, "alone", port]))
        baseline, *connected = (numbers(run, "resident_mebibytes")[0] for run in (alone, *sides))
        return max(connected) - baseline
