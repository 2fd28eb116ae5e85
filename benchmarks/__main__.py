"""Measures what seamsan costs and what it catches, and prints Markdown tables. See docs/performance.md."""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any, Callable

import pytest

from benchmarks import comparisons, detection, fixed, overhead, plot, suites
from benchmarks.process import BenchError, Runner, progress
from benchmarks.results import Saved, conditions
from benchmarks.tools import TOOLS
from benchmarks.workloads import WORKLOADS
from harness import ROOT, SEAMSAN

PARTS: dict[str, Callable[[Any], str]] = {
    "suites": suites.render,
    "overhead": overhead.render,
    "fixed": fixed.render,
    "comparisons": comparisons.render,
    "detection": detection.render,
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument

    def pick(option: str, names: Collection[str]) -> None:
        add(option, nargs="+", choices=names, default=list(names), metavar="NAME", help="of %(choices)s (default: all)")

    add("--seamsan", type=Path, default=SEAMSAN, metavar="PATH", help="what to measure (default: the release build)")
    pick("--parts", PARTS)
    pick("--workloads", WORKLOADS)
    pick("--tools", TOOLS)
    pick("--blocks", detection.SUBJECTS)
    add("--runs", type=positive, default=3, metavar="N", help="runs for each median (default: %(default)s)")
    add("--slow-runs", type=positive, default=1, metavar="N", help="for thorough and valgrind (default: %(default)s)")
    add("--seeds", type=positive, metavar="N", help="seeds for each planted bug (default: 2 to 16, by its cost)")
    add("--timeout", type=positive, default=120, metavar="SECONDS", help="for one run (default: %(default)s)")
    add("--results", type=Path, default=ROOT / "target/bench", metavar="DIR", help="raw JSON (default: target/bench)")
    add("--plot", type=Path, metavar="FILE", help="draw the time ratios into this .svg or .png file")
    saved = parser.add_mutually_exclusive_group()
    saved.add_argument("--update", action="store_true", help="keep the saved results that are not measured again")
    saved.add_argument("--show", action="store_true", help="measure nothing, and print the saved results")
    options = parser.parse_args()
    if not options.show and not (options.seamsan.is_file() and os.access(options.seamsan, os.X_OK)):
        parser.error(f"{options.seamsan} is not a program; run `cargo build --release`, or give --seamsan")
    if options.plot and (options.plot.suffix not in (".svg", ".png") or not options.plot.parent.is_dir()):
        parser.error("--plot takes an .svg or .png file in a folder that exists")
    return options


def measure(part: str, saved: Saved, options: argparse.Namespace) -> None:
    runner = Runner(options.seamsan.resolve(), options.timeout)
    measured_on, started = conditions(runner), time.monotonic()
    if part in ("suites", "fixed", "comparisons") or not options.update:
        saved.clear()
    if part == "overhead":
        runs = {tool: options.slow_runs if TOOLS[tool].slow else options.runs for tool in options.tools}
        # Whatever is missing should fail now, and not minutes into the run.
        commands = {name: WORKLOADS[name]() for name in options.workloads}
        for name, command in commands.items():
            saved.merge(overhead.measure(runner, name, command, runs), measured_on, "workload", "tool")
    elif part == "suites":
        saved.save(suites.measure(runner, options.runs), measured_on)
    elif part == "comparisons":
        saved.save(comparisons.measure(runner, options.runs), measured_on)
    elif part == "fixed":
        saved.save(fixed.measure(runner, options.runs), measured_on)
    else:
        for name in options.blocks:
            saved.merge(detection.measure(runner, name, options.seeds), measured_on, "subject")
    progress(f"{part} took {time.monotonic() - started:.0f} s")


def main() -> None:
    options = parse()
    for part in options.parts:
        saved = Saved(options.results, part)
        if not options.show:
            measure(part, saved, options)
        if saved.data:
            print(f"## {part.capitalize()}", *saved.conditions, PARTS[part](saved.data), sep="\n\n", end="\n\n")
        else:
            progress(f"{part}: nothing is saved in {options.results}")
    if options.plot:
        cells = Saved(options.results, "overhead").data
        if not cells:
            raise BenchError("there is nothing to plot before the overhead has been measured")
        plot.draw(cells, options.plot)


if __name__ == "__main__":
    try:
        main()
    # The harness tells of a toolchain that it can't get as it would in a test.
    except (BenchError, pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
