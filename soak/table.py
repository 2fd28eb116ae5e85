"""Prints the results as Markdown."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby

from soak.comparing import Verdict
from soak.model import Outcome, Suite
from soak.running import Run

COLUMNS = ["Suite", "Mode", "Tests", "Fail when plain", "Changed", "False errors", "Hung or broken", "Plain", "seamsan"]
SHOWN_PROBLEMS = 10


@dataclass
class Comparison:
    suite: Suite
    run: Run
    plain: Outcome | None
    watched: Outcome
    verdict: Verdict

    @property
    def tests(self) -> dict[str, str]:
        """Those that were not skipped."""
        tests = (self.plain or self.watched).tests
        return {name: result for name, result in tests.items() if set(result.split(", ")) != {"skipped"}}


def row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def figures(group: list[Comparison]) -> list[str]:
    tests = {name: result for comparison in group for name, result in comparison.tests.items()}
    counts = [
        len(tests),
        sum("failure" in result or "error" in result for result in tests.values()),
        sum(len(comparison.verdict.changed) for comparison in group),
        sum(len(comparison.verdict.false_errors) for comparison in group),
        sum(len(comparison.verdict.broken) for comparison in group),
    ]
    plain = [comparison.plain.seconds for comparison in group if comparison.plain]
    watched = sum(comparison.watched.seconds for comparison in group)
    return [*(f"{count:,}" for count in counts), f"{sum(plain):.0f} s" if plain else "", f"{watched:.0f} s"]


def print_table(comparisons: list[Comparison]) -> None:
    print(row(COLUMNS))
    print(row(["---"] * 2 + ["--:"] * (len(COLUMNS) - 2)))
    for (suite, mode), group in groupby(comparisons, lambda comparison: (comparison.suite.name, comparison.run.mode)):
        print(row([suite, mode, *figures(list(group))]))
    distinct = {(comparison.suite.name, name) for comparison in comparisons for name in comparison.tests}
    print(f"\n{len(distinct):,} distinct tests, without those that skip themselves.")


def print_list(title: str, items: list[str]) -> None:
    if items:
        print(f"\n{title}:\n", *(f"- {item}" for item in items), sep="\n")


def print_results(suites: list[Suite], comparisons: list[Comparison]) -> None:
    print_table(comparisons)
    print_list("Exempt", [f"{suite.name}, `{name}`: {why}" for suite in suites for name, why in suite.exempt.items()])
    bugs = {
        f"{it.suite.name}, {bug.kind} in `{bug.function}`: {bug.reason}"
        for it in comparisons
        for bug in it.verdict.real_bugs
    }
    print_list("Real bugs", sorted(bugs))
    measured = [it.run.folder / "stdout.txt" for it in comparisons if it.suite.checks_itself and not it.watched.hung]
    lines = [(file.parent.name, line) for file in measured for line in file.read_text().splitlines() if line != "done"]
    print_list("Measured", [f"{name}: {line}" for name, line in lines])
    for comparison in comparisons:
        problems = comparison.verdict.problems
        rest = [f"and {len(problems) - SHOWN_PROBLEMS} more"] if len(problems) > SHOWN_PROBLEMS else []
        print_list(f"Problems, with logs in {comparison.run.folder}", problems[:SHOWN_PROBLEMS] + rest)
