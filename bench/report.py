"""Turns samples into a Markdown table."""

import os
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from bench.rows import Row

HEADINGS = ["Measure", "Weft", "Peer", "Peer's figure", "Ratio (range)", "Target", "Result"]


@dataclass
class Samples:
    row: Row
    weft: list[float] = field(default_factory=list)
    peer: list[float] = field(default_factory=list)

    def _ratios(self) -> list[float]:
        # Within a round the two ran back to back, so their ratio cancels the machine's drift.
        return [ours / theirs for ours, theirs in zip(self.weft, self.peer, strict=True)]

    @property
    def judged(self) -> float:
        """What the target applies to."""
        return median(self._ratios() if self.row.peer else self.weft)

    @property
    def is_met(self) -> bool:
        return self.row.target is None or self.row.target.is_met_by(self.judged)

    def figures(self) -> list[str]:
        """Weft's and the peer's."""
        return [f"{figure_text(median(side))} {self.row.unit.value}" if side else ""
                for side in (self.weft, self.peer)]

    def ratio(self) -> str:
        return f"{self.judged:.2f}x ({min(self._ratios()):.2f} to {max(self._ratios()):.2f})"

    def verdict(self) -> str:
        return "met" if self.is_met else "**missed**"

    def cells(self) -> list[str]:
        row = self.row
        ours, theirs = self.figures()
        cells = [row.label, ours]
        cells += [row.peer.label, theirs, self.ratio()] if row.peer else ["", "", ""]
        if row.target is None:
            return [*cells, "", ""]
        limit = f"{row.target.limit:g}" + ("x" if row.peer else f" {row.unit.value}")
        return [*cells, f"{row.target.relation} {limit}", self.verdict()]


def figure_text(figure: float) -> str:
    """Three significant digits, with no exponent for thousands."""
    return f"{float(f'{figure:.3g}'):,g}"


def markdown(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def table(results: list[Samples]) -> str:
    return markdown(HEADINGS, [samples.cells() for samples in results])


def machine() -> str:
    processors = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)$", processors, re.MULTILINE)
    kind = "virtual machine" if re.search(r"\bhypervisor\b", processors) else "machine"
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))}-core"
            f" {kind}, Linux {platform.release()}")
