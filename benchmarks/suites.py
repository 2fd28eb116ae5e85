"""Real test suites: what `pytest --seamsan` costs, and how often it catches a bug that comes late in one."""

from __future__ import annotations

import importlib.util
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median
from typing import TypedDict

from benchmarks.markdown import ratio, table
from benchmarks.process import PROGRAMS, BenchError, Run, Runner, progress
from harness import ROOT, compile_c

# Each is a package, the folder of its tests, and their modules.
SUITES = {
    "NumPy": ("numpy", "_core/tests", ["test_numeric", "test_indexing"]),
    "pandas": ("pandas", "tests", ["reshape.test_pivot", "groupby.test_counting"]),
    # The whole package is own code, so its extension is instrumented and its reference counts are followed.
    "bitarray": ("bitarray", "", ["test_bitarray", "test_util"]),
}


class Timing(TypedDict):
    tests: str
    seconds: list[tuple[float, float]]  # plain, and under seamsan


class Planted(TypedDict):
    subject: str
    bug: str
    line: str
    caught: bool


class Suites(TypedDict):
    timings: dict[str, Timing]
    planted: list[Planted]


def pytest_command(name: str, *settings: str) -> list[str]:
    package, folder, modules = SUITES[name]
    tests = [".".join([package, *Path(folder).parts, module]) for module in modules]
    options = ["-q", "-p", "no:cacheprovider", "-p", "pytest_seamsan", "-c", "/dev/null", "--pyargs"]
    return ["env", f"PYTHONPATH={ROOT / 'python'}", *settings, sys.executable, "-m", "pytest", *options, *tests]


def as_own_tests(name: str) -> list[str]:
    """A project's tests are its own code, which gets far more guards than an installed package does."""
    package, folder, _ = SUITES[name]
    found = importlib.util.find_spec(package)
    if not found or not found.origin:
        raise BenchError(f"{package} is not installed")
    return ["--own", str(Path(found.origin).parent / folder)]


def counts(run: Run) -> str:
    return run.stdout.splitlines()[-1].partition(" in ")[0]


def time(runner: Runner, name: str, runs: int) -> Timing:
    command = pytest_command(name)
    timing = Timing(tests=counts(runner.run(command).checked(name)), seconds=[])
    for number in range(1, runs + 1):
        progress(f"suites: {name}, round {number} of {runs}")
        plain, checked = runner.run(command), runner.run([*runner.watching(*as_own_tests(name)), *command])
        if counts(checked.checked(name)) != timing["tests"]:
            raise BenchError(f"{name} has {counts(checked)} under seamsan, and {timing['tests']} without")
        timing["seconds"].append((plain.seconds, checked.seconds))
    return timing


def plant(runner: Runner) -> list[Planted]:
    progress("suites: planted bugs")
    library = compile_c(PROGRAMS / "planted_in_suite.c", "-shared", "-fPIC")
    with tempfile.NamedTemporaryFile("r") as log:
        command = pytest_command("NumPy", f"PLANTED_LIBRARY={library}", f"PLANTED_LOG={log.name}")
        # As in a library, only a guard page can see the read.
        _, errors = runner.errors([*command, "-p", "planted_in_suite"], *as_own_tests("NumPy"), "--instrument", "none")
        plans = [json.loads(line) for line in log]
    failed = {test for error in errors for test in error["tests"]}
    if innocent := failed - {test for test, *_ in plans}:
        raise BenchError(f"tests without a planted bug had errors: {sorted(innocent)[:5]}")
    return [Planted(subject=subject, bug=bug, line=line, caught=test in failed) for test, subject, bug, line in plans]


def measure(runner: Runner, runs: int) -> Suites:
    return Suites(timings={name: time(runner, name, runs) for name in SUITES}, planted=plant(runner))


def render(result: Suites) -> str:
    ratios = {
        name: median(checked / plain for plain, checked in timing["seconds"])
        for name, timing in result["timings"].items()
    }
    times = [
        [name, timing["tests"], f"{median(plain for plain, _ in timing['seconds']):.1f} s", ratio(ratios[name])]
        for name, timing in result["timings"].items()
    ]
    times.append(["**geometric mean**", "", "", ratio(geometric_mean(ratios.values()))])
    cells: dict[tuple[str, str], dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for trial in result["planted"]:
        cells[trial["subject"], trial["bug"]][trial["line"]].append(trial["caught"])
    lines = sorted({trial["line"] for trial in result["planted"]}, key=len)
    rates = [[*key, *(f"{sum(row[line])} of {len(row[line])}" for line in lines)] for key, row in sorted(cells.items())]
    cost = table(["Suite", "Tests", "plain", "seamsan"], times, labels=2)
    return f"{cost}\n\n{table(['Block', 'Bug', *lines], rates, labels=2)}"
