"""The workloads in Go and C#."""

from __future__ import annotations

import subprocess
from pathlib import Path

from benchmarks.process import PROGRAMS
from benchmarks.workloads import system_program
from harness import cached
from harness.dotnet import csharp


def go_program(name: str) -> list[str]:
    go, source = system_program("go", "golang-go"), PROGRAMS / f"{name}.go"

    def build(folder: Path) -> None:
        subprocess.run([go, "build", "-o", folder / name, source], check=True)

    return [str(cached("go", [source, source.read_text()], build) / name)]


def csharp_documents() -> list[str]:
    return list(csharp(PROGRAMS / "Documents.cs"))
