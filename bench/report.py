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

    def cells(self) -> list[str]:
        row, unit = self.row, self.row.unit.value
        judged = median(self.weft)
        cells = [row.label, f"{judged:.3g} {unit}"]
        if row.peer is None:
            cells += ["", "", ""]
        else:
            # Within a round the two ran back to back, so their ratio cancels the machine's drift.
            ratios = [ours / theirs for ours, theirs in zip(self.weft, self.peer, strict=True)]
            judged = median(ratios)
            cells += [row.peer.label, f"{median(self.peer):.3g} {unit}",
                      f"{judged:.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"]
        if row.target is None:
            return [*cells, "", ""]
        limit = f"{row.target.limit:g}" + (f" {unit}" if row.peer is None else "x")
        verdict = "met" if row.target.is_met_by(judged) else "**missed**"
        return [*cells, f"{row.target.relation} {limit}", verdict]


def table(results: list[Samples]) -> str:
    lines = [HEADINGS, ["---"] * len(HEADINGS), *(samples.cells() for samples in results)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def machine() -> str:
    processors = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)$", processors, re.MULTILINE)
    kind = "virtual machine" if re.search(r"\bhypervisor\b", processors) else "machine"
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))}-core"
            f" {kind}, Linux {platform.release()}")
