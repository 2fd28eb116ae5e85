"""Everyday programs. Each prints what it has computed, which must be the same under seamsan."""

from __future__ import annotations

import os
from pathlib import Path

from harness import conda
from soak.model import METHODS, PROGRAMS, Part, Suite

EVERY_MODE = (*METHODS, "thorough")


def script(interpreter: str | Path, name: str, *more_files: str, tools: Path | None = None) -> list[Part]:
    environment = {"PATH": f"{tools}/bin:{os.environ['PATH']}"} if tools else {}
    files = [PROGRAMS / file for file in (name, *more_files)]
    return [Part(Path(name).stem, [interpreter, name], files, environment, limit_seconds=300)]


SUITES = [
    Suite("pytorch", lambda: script(conda("pytorch-cpu", "python=3.12", "numpy") / "bin/python", "training.py")),
    Suite("cargo", lambda: script("bash", "cargo.sh", "words.rs")),
    Suite("go", lambda: script("bash", "go.sh", "sorter.go")),
    Suite("postgresql", lambda: script("bash", "postgresql.sh", tools=conda("postgresql")), (*EVERY_MODE, "growth")),
    Suite("node", lambda: script("node", "workers.js"), EVERY_MODE),
    Suite("git", lambda: script("bash", "git.sh"), EVERY_MODE),
    Suite("sqlite3", lambda: script("bash", "sqlite.sh", tools=conda("sqlite")), EVERY_MODE),
    Suite("perl", lambda: script("perl", "words.pl"), EVERY_MODE),
    Suite("bash", lambda: script("bash", "shell.sh"), EVERY_MODE),
]
