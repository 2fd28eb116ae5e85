"""What a suite is, and what one run of it leaves."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

PROGRAMS = Path(__file__).parent / "programs"
# A command that writes this JUnit file into its folder is compared test by test, and any other by its output.
JUNIT = "junit.xml"

PLAIN = "plain"
METHODS = ("default", "mprotect")
FLAGS = {
    "default": [],
    "mprotect": ["--guard-method", "mprotect"],
    "thorough": ["--thorough"],
    "instrument": ["--instrument", "all"],
    "stress": ["--gc-stress"],
    "growth": ["--growth"],
}


@dataclass(frozen=True)
class Part:
    """One command. It starts in an empty folder, into which `files` are copied, so they count as own code."""

    name: str
    command: list[str | Path]
    files: list[Path] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    limit_seconds: int = 1800
    # Options of seamsan's for every mode.
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class KnownBug:
    """A real bug in the suite's own code: errors of this kind with this function in a stack."""

    kind: str
    function: str
    reason: str


@dataclass(frozen=True)
class Suite:
    name: str
    # Installs what the suite needs.
    prepare: Callable[[], list[Part]]
    modes: tuple[str, ...] = METHODS
    # The reason for each pattern of tests that are not run.
    exempt: dict[str, str] = field(default_factory=dict)
    known_bugs: tuple[KnownBug, ...] = ()
    # It checks seamsan's own limits, so a plain run would show nothing.
    checks_itself: bool = False
    only_by_name: bool = False


@dataclass
class Error:
    kind: str
    message: str
    functions: list[str]


@dataclass
class Outcome:
    # A digest of all that went into the run.
    inputs: str
    seconds: float
    hung: bool = False
    # How the command itself ended, which seamsan's status hides when there is an error.
    status: int | None = None
    tests: dict[str, str] = field(default_factory=dict)
    errors: list[Error] = field(default_factory=list)
