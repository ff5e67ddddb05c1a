"""Draws the sweep as an SVG that suits both light and dark pages."""

from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from bench.measures import size_text
from bench.report import Samples
from bench.sweep import Point

# The background is clear, so each colour has contrast with both white and black.
INK, WEFT, PEER = "#7d8590", "#2f81f7", "#d1720f"
STYLE = {
    "font.size": 10, "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "text.color": INK, "axes.labelcolor": INK, "axes.edgecolor": INK,
    "xtick.color": INK, "ytick.color": INK, "grid.color": INK, "grid.alpha": 0.25,
    "axes.grid": True, "axes.spines.top": False, "axes.spines.right": False,
    "legend.frameon": False, "lines.markersize": 3.5,
    "svg.fonttype": "none", "svg.hashsalt": "weft",  # small, and the same for the same figures
}
MOST_TICKS = 6


def _panel(axes: Axes, title: str, sizes: list[int], results: list[Samples]) -> None:
    for name, rounds, colour, line in (("Weft", [each.weft for each in results], WEFT, "o-"),
                                       ("UCX", [each.peer for each in results], PEER, "s--")):
        axes.plot(sizes, [median(figures) for figures in rounds], line, color=colour, label=name)
    axes.set_title(title, loc="left", fontsize="medium")
    axes.set(xscale="log", yscale="log")
    axes.minorticks_off()
    ticks = sizes[::-(-len(sizes) // MOST_TICKS)]
    axes.set_xticks(ticks, [size_text(size) for size in ticks])
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.legend(loc="upper left")


def draw(points: list[Point], file: Path) -> None:
    sizes = [each.size for each in points]
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(9, 3), layout="constrained")
        left, right = figure.subplots(1, 2)
        _panel(left, "SEND latency on one host, µs", sizes, [each.latency for each in points])
        _panel(right, "SEND bandwidth on one host, GB/s", sizes,
               [each.bandwidth for each in points])
        figure.savefig(file, format="svg", transparent=True, metadata={"Date": None})
