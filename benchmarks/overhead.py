"""Time and peak memory under each tool, as ratios to plain runs."""

from __future__ import annotations

import re
import tempfile
from statistics import geometric_mean, median
from typing import Literal, TypedDict

from benchmarks.markdown import ratio, table
from benchmarks.process import BenchError, Run, Runner, progress
from benchmarks.tools import ASAN_DIED, TOOLS
from benchmarks.workloads import WORKLOADS, system_program

Quantity = Literal["seconds", "peak_kib"]


class Sample(TypedDict):
    seconds: float
    peak_kib: int


class Pair(TypedDict):
    plain: Sample
    checked: Sample


class Cell(TypedDict):
    """One workload under one tool."""

    workload: str
    tool: str
    pairs: list[Pair]
    failure: str | None
    log: str


def sample(runner: Runner, command: list[str]) -> tuple[Run, Sample]:
    # A direct child would start with this process's peak as its own.
    with tempfile.NamedTemporaryFile("r") as peak:
        run = runner.run([system_program("time", "time"), "--quiet", "--format=%M", f"--output={peak.name}", *command])
        return run, Sample(seconds=run.seconds, peak_kib=int(peak.read() or 0))


def failure(run: Run, expected: str) -> str | None:
    if run.status:
        return run.ending
    if re.search(ASAN_DIED, run.stderr):
        return "ASan aborts"
    return None if run.stdout == expected else "its output differs"


def measure(runner: Runner, workload: str, command: list[str], runs: dict[str, int]) -> list[Cell]:
    """Runs rounds of one plain run and then each tool that has `runs` left, so that a pair meets the same machine."""
    prefixes = {tool: TOOLS[tool].prefix(runner, workload) for tool in runs}
    cells = {tool: Cell(workload=workload, tool=tool, pairs=[], failure=None, log="") for tool in runs}
    expected = runner.run(command).checked(workload).stdout
    # The first run fills the cache of instrumented copies.
    if "instrument" in prefixes:
        runner.run([*prefixes["instrument"], *command])
    for number in range(max(runs.values())):
        due = [tool for tool in runs if number < runs[tool] and not cells[tool]["failure"]]
        if not due:
            break
        run, plain = sample(runner, command)
        if run.checked(workload).stdout != expected:
            raise BenchError(f"two plain runs of {workload} print different things")
        notes = [f"plain {run.seconds:.2f} s"]
        for tool in sorted(due, key=lambda tool: TOOLS[tool].slow):
            run, checked = sample(runner, [*prefixes[tool], *command])
            if reason := failure(run, expected):
                cells[tool].update({"failure": reason, "log": run.stderr[-4000:]})
            else:
                cells[tool]["pairs"].append(Pair(plain=plain, checked=checked))
            notes.append(f"{tool} {reason or f'{run.seconds:.2f} s'}")
        progress(f"{workload}: {', '.join(notes)}")
    return list(cells.values())


class Summary:
    """The ratios of one quantity, for the tables and the plot."""

    def __init__(self, cells: list[Cell], quantity: Quantity) -> None:
        self.workloads = [name for name in WORKLOADS if any(cell["workload"] == name for cell in cells)]
        self.tools = [name for name in TOOLS if any(cell["tool"] == name for cell in cells)]
        self.ratios = {
            (cell["workload"], cell["tool"]): median(
                pair["checked"][quantity] / pair["plain"][quantity] for pair in cell["pairs"]
            )
            for cell in cells
            if not cell["failure"]
        }
        self.common = [name for name in self.workloads if all((name, tool) in self.ratios for tool in self.tools)]

    def mean(self, tool: str, workloads: list[str]) -> float | None:
        """None unless the tool ran them all: means over different workloads don't compare."""
        if not workloads or any((name, tool) not in self.ratios for name in workloads):
            return None
        return geometric_mean(self.ratios[name, tool] for name in workloads)


def ratio_table(cells: list[Cell], quantity: Quantity) -> str:
    summary = Summary(cells, quantity)
    failed = {(cell["workload"], cell["tool"]) for cell in cells if cell["failure"]}
    rows = []
    for name in summary.workloads:
        plain = [pair["plain"][quantity] for cell in cells if cell["workload"] == name for pair in cell["pairs"]]
        row = [name, "–"]
        if plain:
            row[1] = f"{median(plain):.2f} s" if quantity == "seconds" else f"{median(plain) / 1024:.0f} MiB"
        row += ["fails" if (name, t) in failed else ratio(summary.ratios.get((name, t))) for t in summary.tools]
        rows.append(row)
    groups = {f"geometric mean of all {len(summary.workloads)}": summary.workloads}
    if summary.common and summary.common != summary.workloads:
        groups[f"of the {len(summary.common)} that every tool ran"] = summary.common
    for title, names in groups.items():
        rows.append([f"**{title}**", "", *(ratio(summary.mean(tool, names)) for tool in summary.tools)])
    heading = "Time" if quantity == "seconds" else "Peak memory"
    return table([heading, "plain", *(TOOLS[tool].title for tool in summary.tools)], rows)


def render(cells: list[Cell]) -> str:
    failures = [
        f"- {cell['workload']} fails under {TOOLS[cell['tool']].title}: {cell['failure']}."
        for cell in cells
        if cell["failure"]
    ]
    parts = [ratio_table(cells, "seconds"), ratio_table(cells, "peak_kib"), "\n".join(failures)]
    return "\n\n".join(filter(None, parts))
