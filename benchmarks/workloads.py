"""The programs that are measured. Each is set up only when it is asked for."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Callable

from benchmarks.process import PROGRAMS, BenchError
from harness import cached, compile_c, conda


def system_program(name: str, package: str) -> str:
    path = shutil.which(name)
    if not path:
        raise BenchError(f"{name} is not installed; Debian has it in the package {package}")
    return path


def script(name: str, *arguments: object) -> list[str]:
    return [sys.executable, name, *map(str, arguments)]


def churn(threads: int, requests: int) -> list[str]:
    # The harness turns builtins off, which no release build does.
    return [str(compile_c(PROGRAMS / "churn.cpp", "-O2", "-fbuiltin")), str(threads), str(requests)]


def compiler() -> list[str]:
    return [system_program("g++", "g++"), "-std=c++17", "-O2", "-S", "-o", "-", "routes.cpp"]


def jvm(messages: int) -> list[str]:
    javac, source = Path(system_program("javac", "default-jdk-headless")).resolve(), PROGRAMS / "Archive.java"

    def build(folder: Path) -> None:
        subprocess.run([javac, "-g", "-d", folder, source], check=True)

    classes = cached("classes", [javac, source.read_text()], build)
    return [str(javac.with_name("java")), "-cp", str(classes), "Archive", str(messages)]


def julia(steps: int) -> list[str]:
    return [str(conda("julia=1.10") / "bin/julia"), "--startup-file=no", "heat.jl", str(steps)]


# Sized to take under a second each, since Valgrind and --thorough take tens of times as long.
WORKLOADS: dict[str, Callable[[], list[str]]] = {
    "objects": lambda: script("objects.py", 6),
    "imports": lambda: script("imports.py"),
    "small-arrays": lambda: script("small_arrays.py", 16_000),
    "large-arrays": lambda: script("large_arrays.py", 100),
    "pandas": lambda: script("tables.py", 3),
    "churn": lambda: churn(2, 1_000_000),
    "compiler": compiler,
    "jvm": lambda: jvm(800),
    "julia": lambda: julia(10_000),
}
