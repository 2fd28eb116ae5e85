"""The workloads in Go and C#."""

from __future__ import annotations

import subprocess
from pathlib import Path

from benchmarks.process import PROGRAMS
from benchmarks.workloads import system_program
from harness import cached
from harness.dotnet import csharp


def go_documents() -> list[str]:
    go, source = system_program("go", "golang-go"), PROGRAMS / "documents.go"

    def build(folder: Path) -> None:
        subprocess.run([go, "build", "-o", folder / "documents", source], check=True)

    return [str(cached("go", [source, source.read_text()], build) / "documents")]


def csharp_documents() -> list[str]:
    return list(csharp(PROGRAMS / "Documents.cs"))
