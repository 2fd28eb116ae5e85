"""Go and .NET, with real native libraries."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from harness import cached
from harness.dotnet import csharp
from harness.toolchains import install
from soak.model import METHODS, PROGRAMS, Part, Suite

SQLITE = "github.com/mattn/go-sqlite3@v1.14.32"


def go_sqlite() -> list[Part]:
    """The package is built from a copy of its sources, which `--own` names."""

    def make(folder: Path) -> None:
        folder.mkdir()
        go = ["env", f"GOMODCACHE={folder}/modules", "GOFLAGS=-modcacherw", "CGO_ENABLED=1", "GOTOOLCHAIN=local", "go"]
        install(*go, "-C", folder, "mod", "download", SQLITE)
        shutil.copytree(folder / "modules" / SQLITE, folder / "sqlite3")
        install(*go, "-C", folder / "sqlite3", "test", "-c", "-vet=off", "-o", folder / "sqlite3.test", ".")

    folder = cached("go-sqlite", SQLITE, make)
    command: list[str | Path] = ["bash", "go_test.sh", folder / "sqlite3.test"]
    return [Part("tests", command, [PROGRAMS / "go_test.sh"], flags=("--own", os.fspath(folder)))]


def dotnet() -> list[Part]:
    source = PROGRAMS / "Workers.cs"
    return [
        Part(f"workers-{version}", csharp(source, version=version), flags=("--own", os.fspath(source)))
        for version in ("10", "8")
    ]


SUITES = [
    Suite("go-sqlite", go_sqlite, (*METHODS, "stress")),
    Suite("dotnet", dotnet, (*METHODS, "stress", "thorough")),
]
