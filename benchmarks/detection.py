"""How often a default run catches a planted bug, by where in its site's life the bug falls."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import product
from typing import Literal, TypedDict

from benchmarks.markdown import table
from benchmarks.process import PROGRAMS, BenchError, Runner, progress
from benchmarks.workloads import script
from harness import compile_c

Outcome = Literal["instruction", "later", "missed"]

OUTCOMES: dict[Outcome, str] = {"instruction": "at once", "later": "later", "missed": "missed"}
POSITIONS = {1: "1st", 10: "10th", 1000: "1,000th", 100_000: "100,000th"}
BUGS = {
    ("use-after-free", "read"): "read after free",
    ("use-after-free", "write"): "write after free",
    ("buffer-overflow", "read"): "read past the end",
    ("buffer-overflow", "write"): "write past the end",
}
# The program goes on after its bug, so that evidence has the chance to be overwritten.
BLOCKS_AFTER = 1000


@dataclass(frozen=True)
class Subject:
    language: Literal["c", "numpy"]
    doubles: int
    # Even, so that half of the sizes end in padding. More where runs are cheap and sampling decides.
    seeds: int
    flags: tuple[str, ...] = ()
    # How many later blocks are freed between a free and its stale use. Only such uses are planted if there are any.
    distance: int = 0

    def bugs(self) -> list[tuple[str, str]]:
        return [("use-after-free", "read")] if self.distance else list(BUGS)

    def program(self) -> list[str]:
        return [str(compile_c(PROGRAMS / "planted.c"))] if self.language == "c" else script("planted.py")


SUBJECTS = {
    "c-small": Subject("c", 8, seeds=16),
    "c-large": Subject("c", 32_768, seeds=2),
    "numpy-small": Subject("numpy", 8, seeds=4),
    "numpy-large": Subject("numpy", 32_768, seeds=2),
    "numpy-small-instrumented": Subject("numpy", 8, seeds=2, flags=("--instrument", "numpy")),
    "numpy-large-instrumented": Subject("numpy", 32_768, seeds=2, flags=("--instrument", "numpy")),
    "c-small-1k-frees-later": Subject("c", 8, seeds=4, distance=1000),
    "c-small-100k-frees-later": Subject("c", 8, seeds=4, distance=100_000),
    "c-small-1m-frees-later": Subject("c", 8, seeds=4, distance=1_000_000),
    "numpy-small-100k-frees-later": Subject("numpy", 8, seeds=2, distance=100_000),
    "numpy-small-instrumented-100k-frees-later": Subject("numpy", 8, 2, ("--instrument", "numpy"), 100_000),
}


class Trial(TypedDict):
    subject: str
    kind: str
    operation: str
    position: int
    seed: int
    outcome: Outcome


def attempt(runner: Runner, subject: Subject, kind: str, operation: str, position: int, seed: int) -> Outcome:
    """Position 0 plants nothing."""
    # A size that always filled its 16 bytes would put every overflow on the guard page.
    doubles = subject.doubles + seed % 8
    blocks = position + subject.distance + BLOCKS_AFTER
    command = [*subject.program(), kind, operation, *map(str, (doubles, position, blocks, subject.distance))]
    run, errors = runner.errors(command, *subject.flags, "--seed", str(seed))
    if not errors and not run.status:
        return "missed"
    if position and [(error["kind"], (error["block"] or {}).get("size")) for error in errors] == [(kind, 8 * doubles)]:
        if errors[0]["stacks"]["access"]:
            return "instruction"
        return "later"
    raise BenchError(
        f"with --seed {seed}, `{' '.join(command)}` did not end in the planted bug ({run.ending})\n{run.stderr[-2000:]}"
    )


def measure(runner: Runner, name: str, seeds: int | None) -> list[Trial]:
    subject, trials = SUBJECTS[name], []
    seeds = seeds or subject.seeds
    # Without its bug the program must be clean, or a catch would prove nothing.
    attempt(runner, subject, "use-after-free", "read", position=0, seed=0)
    progress(f"detection: {name}, {seeds * len(subject.bugs()) * len(POSITIONS)} runs")
    for (kind, operation), position, seed in product(subject.bugs(), POSITIONS, range(seeds)):
        outcome = attempt(runner, subject, kind, operation, position, seed)
        trials.append(
            Trial(subject=name, kind=kind, operation=operation, position=position, seed=seed, outcome=outcome)
        )
    return trials


def shares(outcomes: list[Outcome]) -> str:
    counts = Counter(outcomes)
    if len(counts) == 1:
        return OUTCOMES[outcomes[0]]
    return ", ".join(f"{counts[outcome]} {word}" for outcome, word in OUTCOMES.items() if counts[outcome])


def render(trials: list[Trial]) -> str:
    rows = []
    for name, (bug, title) in product(SUBJECTS, BUGS.items()):
        row = [trial for trial in trials if (trial["subject"], (trial["kind"], trial["operation"])) == (name, bug)]
        if row:
            cells = [[trial["outcome"] for trial in row if trial["position"] == position] for position in POSITIONS]
            rows.append([name, title, str(len(cells[0])), *map(shares, cells)])
    return table(["Blocks", "Bug", "Seeds", *POSITIONS.values()], rows, labels=2)
