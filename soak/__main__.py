"""Runs real suites and programs with and without seamsan. Fails on a changed result, a false error or a hang."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from harness import ROOT
from soak import suites
from soak.comparing import is_complete, judge
from soak.model import FLAGS, PLAIN, Outcome, Suite
from soak.running import Run
from soak.table import Comparison, print_results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    names = ", ".join(suite.name + " (only by name)" * suite.only_by_name for suite in suites.every(0))
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {names}")
    parser.add_argument("--seamsan", type=Path, metavar="PATH", help="the command to test; by default it is built")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), metavar="N", help="runs at a time")
    parser.add_argument(
        "--reuse",
        choices=["plain", "all"],
        help="keep the plain results of an earlier run; or also those that this very seamsan has already passed",
    )
    parser.add_argument("--mode", choices=list(FLAGS), action="append", help="only these of each suite's modes")
    parser.add_argument("--level-seconds", type=int, default=600, metavar="N", help="how long the level suite runs")
    options = parser.parse_args()
    every = {suite.name: suite for suite in suites.every(options.level_seconds)}
    if unknown := [name for name in options.suites if name not in every]:
        parser.error(f"there is no suite {unknown[0]}; choose from {names}")
    if options.seamsan and not (options.seamsan.is_file() and os.access(options.seamsan, os.X_OK)):
        parser.error(f"{options.seamsan} is not a program")
    if options.jobs < 1 or options.level_seconds < 1:
        parser.error("--jobs and --level-seconds must be at least 1")
    options.suites = [
        it for it in every.values() if (it.name in options.suites if options.suites else not it.only_by_name)
    ]
    if options.mode:
        options.suites = [replace(it, modes=tuple(m for m in it.modes if m in options.mode)) for it in options.suites]
    return options


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    return Path(ROOT, "target/release/seamsan")


def perform(run: Run) -> Outcome:
    outcome = run.perform()
    print(f"{run.suite} {run.part.name}, {run.mode}: {outcome.seconds:.0f} s", file=sys.stderr)
    return outcome


def compare(suite: Suite, plain_run: Run, reuse: str | None) -> list[Comparison]:
    """Runs one part in each of the suite's modes."""
    plain = None
    if not suite.checks_itself:
        plain = plain_run.earlier() if reuse else None
        plain = plain if plain and is_complete(plain) else perform(plain_run)
    comparisons = []
    for run in (replace(plain_run, mode=mode) for mode in suite.modes):
        watched = run.earlier() if reuse == "all" else None
        if not watched or judge(suite, plain, watched).problems:
            watched = perform(run)
        comparisons.append(Comparison(suite, run, plain, watched, judge(suite, plain, watched)))
    return comparisons


def main() -> int:
    options = parse_arguments()
    seamsan = (options.seamsan or build()).resolve()
    try:
        parts = [(suite, Run(suite.name, part, PLAIN, seamsan)) for suite in options.suites for part in suite.prepare()]
    except (pytest.skip.Exception, pytest.fail.Exception) as missing:
        sys.exit(f"a suite can't be set up: {missing}")
    # Ends the runs at once. It also undoes the ignoring in a background job, which some of CPython's tests hang on.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with ThreadPoolExecutor(options.jobs) as pool:
        comparisons = [it for group in pool.map(lambda it: compare(it[0], it[1], options.reuse), parts) for it in group]
    comparisons.sort(key=lambda it: (options.suites.index(it.suite), it.suite.modes.index(it.run.mode)))
    print_results(options.suites, comparisons)
    return int(not comparisons or any(comparison.verdict.problems for comparison in comparisons))


if __name__ == "__main__":
    sys.exit(main())
