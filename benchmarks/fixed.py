"""The costs that don't grow with a program: starting, reporting a fault, and a second thread."""

from __future__ import annotations

import os
from statistics import median
from typing import TypedDict

from benchmarks.markdown import ratio, table
from benchmarks.process import BenchError, Runner, progress
from benchmarks.workloads import churn, script

FAULTS = {"numpy": "NumPy's own loop", "numba": "code that Numba compiled"}
# A start takes milliseconds, so its median needs more runs than the others.
STARTS_PER_RUN = 20


class Fixed(TypedDict):
    """Seconds of each run."""

    starts: list[tuple[float, float]]  # plain, and under seamsan
    faults: dict[str, list[float]]
    threads: dict[str, list[tuple[float, float]]]  # one thread, and two with that much work each


def start(runner: Runner) -> tuple[float, float]:
    plain, checked = (runner.run([*prefix, "true"]).checked("true") for prefix in ([], runner.watching()))
    return plain.seconds, checked.seconds


def fault(runner: Runner, library: str) -> float:
    run, errors = runner.errors(script("fault.py", library))
    if [error["kind"] for error in errors] != ["use-after-free"] or not errors[0]["stacks"]["access"]:
        raise BenchError(f"the fault in {FAULTS[library]} was not caught ({run.ending})\n{run.stderr[-2000:]}")
    # The monotonic clock is the same in every process.
    return run.ended - float(run.stdout)


def threads(runner: Runner, prefix: list[str]) -> tuple[float, float]:
    one, two = (runner.run([*prefix, *churn(count, 4_000_000)]).checked("churn") for count in (1, 2))
    return one.seconds, two.seconds


def measure(runner: Runner, runs: int) -> Fixed:
    result = Fixed(starts=[start(runner) for _ in range(STARTS_PER_RUN * runs)], faults={}, threads={})
    for number in range(1, runs + 1):
        progress(f"fixed costs: round {number} of {runs}")
        for library in FAULTS:
            result["faults"].setdefault(library, []).append(fault(runner, library))
        if len(os.sched_getaffinity(0)) > 1:
            for heap, prefix in (("glibc", []), ("seamsan", runner.watching())):
                result["threads"].setdefault(heap, []).append(threads(runner, prefix))
    return result


def render(result: Fixed) -> str:
    extra = median(checked - plain for plain, checked in result["starts"])
    rows = [["`seamsan run -- true`, less `true`", f"{1000 * extra:.1f} ms"]]
    for library, seconds in result["faults"].items():
        rows.append([f"From a fault in {FAULTS[library]} to its report", f"{median(seconds):.2f} s"])
    scaling = [
        [
            heap,
            f"{median(one for one, _ in pairs):.2f} s",
            f"{median(two for _, two in pairs):.2f} s",
            ratio(median(2 * one / two for one, two in pairs)),
        ]
        for heap, pairs in result["threads"].items()
    ]
    costs = table(["Cost", "Time"], rows)
    if not scaling:
        return f"{costs}\n\nScaling was not measured: it needs two cores."
    return f"{costs}\n\n{table(['Heap', 'One thread', 'Two, twice the work', 'Throughput'], scaling)}"
