"""Draws the time ratios."""

from __future__ import annotations

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from benchmarks.overhead import Cell, Summary
from benchmarks.tools import TOOLS

# The background is transparent, so every colour is a mid-tone that shows on white and on black.
INK = "#7b828c"
MARKS = {
    "seamsan": ("o", "#2a8ae0"),
    "mprotect": ("D", "#12a385"),
    "instrument": ("P", "#d0609c"),
    "thorough": ("s", "#a873e0"),
    "asan": ("^", "#d08a00"),
    "valgrind": ("X", "#e0564a"),
}
STYLE = {
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
    "font.size": 11,
    # Text stays text, which keeps the file small. The salt keeps its ids the same from run to run.
    "svg.fonttype": "none",
    "svg.hashsalt": "seamsan",
}


def draw(cells: list[Cell], path: Path) -> None:
    """The suffix of `path` picks the format."""
    summary = Summary(cells, "seconds")
    rows = [*summary.workloads, f"mean of the {len(summary.common)}\nthat all ran"]
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(8, 1.2 + 0.42 * len(rows)), layout="constrained")
        axes = figure.subplots()
        for index, tool in enumerate(summary.tools):
            values = [summary.ratios.get((name, tool)) for name in summary.workloads]
            values.append(summary.mean(tool, summary.common))
            # Each tool has a lane within the row, or equal ratios would hide each other.
            lane = 0.15 * (index - (len(summary.tools) - 1) / 2)
            heights = [row + lane for row in range(len(rows))]
            marker, colour = MARKS[tool]
            axes.plot(values, heights, marker, color=colour, markersize=6, label=TOOLS[tool].title)
        for row in range(0, len(rows), 2):
            axes.axhspan(row - 0.5, row + 0.5, color=INK, alpha=0.1, linewidth=0)
        axes.axvline(1, color=INK, linewidth=1)
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.set_xlabel("time, as a multiple of the plain run's")
        axes.set_yticks(range(len(rows)), rows)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.grid(axis="x", color=INK, alpha=0.3)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.legend(loc="outside upper center", ncols=3, frameon=False, handletextpad=0, columnspacing=0.6)
        figure.savefig(path, transparent=True, metadata={"Date": None})
