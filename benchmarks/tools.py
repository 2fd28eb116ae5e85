"""How each tool is put in front of a command. All of them check for leaks and follow children."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from benchmarks.process import BenchError, Runner
from benchmarks.workloads import system_program

# Without this, the other tools would not see Python's small objects, as seamsan does.
OPEN_PYMALLOC = "PYTHONMALLOC=malloc"

# ASan's status is set to 0 below, so its own death shows only in what it prints.
ASAN_DIED = r"ERROR: AddressSanitizer.*|LeakSanitizer has encountered a fatal error|.*incompatible with sanitizer.*"


@dataclass(frozen=True)
class Tool:
    title: str
    prefix: Callable[[Runner, str], list[str]]
    slow: bool = False


def asan(_: Runner, workload: str) -> list[str]:
    ask = [system_program("g++", "g++"), "-print-file-name=libasan.so"]
    library = subprocess.check_output(ask, text=True).strip()
    if not Path(library).is_absolute():
        raise BenchError("g++ has no libasan.so")
    # Leaks would otherwise fail the compiler's children, and so the compiler.
    options = ["detect_leaks=1", "exitcode=0"]
    if workload in ("jvm", "julia"):
        # These runtimes fault on purpose, and the leak check trips over their thread-local storage.
        options += ["handle_segv=0", "intercept_tls_get_addr=0"]
    # ASan looks up __cxa_throw as it starts, before Python has loaded any C++ module.
    return ["env", OPEN_PYMALLOC, f"ASAN_OPTIONS={':'.join(options)}", f"LD_PRELOAD={library}:libstdc++.so.6"]


def valgrind(_: Runner, __: str) -> list[str]:
    # Without fair scheduling, a thread that spins can starve the one that it waits for.
    options = ["--leak-check=full", "--show-leak-kinds=definite", "--trace-children=yes", "--fair-sched=yes"]
    return ["env", OPEN_PYMALLOC, system_program("valgrind", "valgrind"), *options]


TOOLS = {
    "seamsan": Tool("seamsan", lambda runner, _: runner.watching()),
    "mprotect": Tool("seamsan, mprotect", lambda runner, _: runner.watching("--guard-method", "mprotect")),
    "instrument": Tool("seamsan, all instrumented", lambda runner, _: runner.watching("--instrument", "all")),
    "thorough": Tool("seamsan, thorough", lambda runner, _: runner.watching("--thorough"), slow=True),
    "asan": Tool("preloaded ASan", asan),
    "valgrind": Tool("Valgrind", valgrind, slow=True),
}
