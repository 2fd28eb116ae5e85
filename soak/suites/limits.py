"""The limits that take too long or too much memory for the quick tests. Each scenario checks itself."""

from __future__ import annotations

from harness import ROOT, compile_c
from soak.model import METHODS, Part, Suite

SEED = "1"


def scenario(name: str, seconds: int = 0) -> Part:
    program = compile_c(ROOT / "tests/core/programs/long_runs.c")
    return Part(name, [program, name, SEED, str(seconds)], limit_seconds=seconds + 300)


def level(seconds: int) -> Suite:
    return Suite(
        "level", lambda: [scenario("stays_level", seconds)], (*METHODS, "growth"), checks_itself=True, only_by_name=True
    )


SCENARIOS = ["twenty_million_blocks", "ten_gigabytes", "scan_time", "thousands_of_children"]
SUITE = Suite("limits", lambda: [scenario(name) for name in SCENARIOS], METHODS, checks_itself=True)
