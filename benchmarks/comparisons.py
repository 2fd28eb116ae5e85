"""Single programs, each beside the tool that people would otherwise use for it."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from statistics import median
from typing import TypedDict

from benchmarks.managed import csharp_documents, go_program
from benchmarks.markdown import ratio, table
from benchmarks.process import PROGRAMS, Runner, progress
from benchmarks.workloads import churn, script
from harness import ROOT, compile_c, conda


class Row(TypedDict):
    program: str
    tool: str
    plain_seconds: float
    ratio: float


def untrimmed(command: list[str]) -> list[str]:
    """Keeps glibc from giving zlib's state back to the kernel after each call, which would flatter seamsan."""
    return ["env", "MALLOC_TRIM_THRESHOLD_=64000000", "MALLOC_MMAP_THRESHOLD_=4000000", *command]


def comparisons(runner: Runner) -> Iterator[tuple[str, list[str], dict[str, list[str]]]]:
    """Each program's name and command, and the command for each tool."""

    def watched(command: list[str], *flags: str) -> dict[str, list[str]]:
        return {" ".join(["seamsan", *flags]): [*runner.watching(*flags), *command]}

    source, flags = PROGRAMS / "graph.c", ("-O2", "-fbuiltin")
    graph, rebuilt = [str(compile_c(source, *flags))], [str(compile_c(source, *flags, "-fsanitize=address"))]
    yield "C: searches in a graph", graph, {**watched(graph), "rebuilt with ASan": rebuilt}
    plain = churn(2, 1_000_000)
    rebuilt = [str(compile_c(PROGRAMS / "churn.cpp", *flags, "-fsanitize=address")), *plain[1:]]
    yield "C++: churn", plain, {**watched(plain), "rebuilt with ASan": rebuilt}

    cache = script("cache.py")
    memray = [sys.executable, "-m", "memray", "run", "--quiet", "--native", "--force", "--output", "/dev/null"]
    growth = watched(cache, "--growth", "--suppressions", "cache.supp")
    yield "Python: a cache that grows", cache, {**watched(cache), **growth, "memray": [*memray, "cache.py"]}

    library = compile_c(PROGRAMS / "foreign_calls.c", "-O2", "-shared", "-fPIC", name="libforeign_calls.so")
    calls = script("foreign_calls.py", library, 500_000)
    yield "Python: a loop of ctypes calls", calls, watched(calls)

    r, ruby, node = conda("r-base=4.4.3"), conda("ruby=4.0.6"), conda("nodejs=24")
    for name, command in [
        ("R: models and tables", [f"{r}/bin/Rscript", "models.R"]),
        ("R: a bootstrap and clusters", [f"{r}/bin/Rscript", "simulation.R"]),
        ("Ruby: JSON, zlib and strings", [f"{ruby}/bin/ruby", "documents.rb"]),
        ("Node.js: JSON, zlib and hashes", [f"{node}/bin/node", "documents.js"]),
        ("Go: JSON and zlib", untrimmed(go_program("documents"))),
        ("Go: JSON, and an index in own C", go_program("words")),
        ("C#: JSON and zlib", untrimmed(csharp_documents())),
    ]:
        yield name, command, watched(command)

    library = compile_c(ROOT / "runtimes/r/tests/programs/faulty.c", "-shared", "-fPIC", f"-I{r}/lib/R/include")
    calls = [f"{r}/bin/Rscript", "calls.R", str(library)]
    yield "R: 2,000 native calls", calls, {**watched(calls, "--gc-stress"), "gctorture": [*calls, "torture"]}
    query = "puts RbConfig::CONFIG.values_at('rubyhdrdir', 'rubyarchhdrdir')"
    headers = [f"-I{it}" for it in subprocess.check_output([f"{ruby}/bin/ruby", "-e", query], text=True).split()]
    library = compile_c(ROOT / "runtimes/ruby/tests/programs/faulty.c", "-shared", "-fPIC", *headers, name="faulty.so")
    calls = [f"{ruby}/bin/ruby", "calls.rb", str(library)]
    yield "Ruby: 2,000 native calls", calls, {**watched(calls, "--gc-stress"), "GC.stress": [*calls, "stress"]}


def measure(runner: Runner, runs: int) -> list[Row]:
    rows = []
    for program, plain, tools in comparisons(runner):
        progress(f"comparisons: {program}")
        rounds = [[runner.run(it).checked(program).seconds for it in (plain, *tools.values())] for _ in range(runs)]
        seconds = median(times[0] for times in rounds)
        for place, tool in enumerate(tools, 1):
            rows.append(
                Row(program=program, tool=tool, plain_seconds=seconds, ratio=median(it[place] / it[0] for it in rounds))
            )
    return rows


def render(rows: list[Row]) -> str:
    cells = [[row["program"], row["tool"], f"{row['plain_seconds']:.2f} s", ratio(row["ratio"])] for row in rows]
    return table(["Program", "Tool", "plain", "Time"], cells, labels=2)
