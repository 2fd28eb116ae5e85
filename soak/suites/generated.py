"""The tests of Numba and Julia, whose generated code is instrumented."""

from __future__ import annotations

from harness import conda
from soak.model import PROGRAMS, Part, Suite
from soak.suites.packages import package_suite, tests_of

MODES = ("instrument",)
# Those that compile for seconds and not for minutes.
NUMBA_TESTS = "generators exceptions nrt_refct looplifting recursion slices mandelbrot nested_calls storeslice cfunc"
JULIA_TESTS = "simdloop bitset euler exceptions functional goto keywordargs iobuffer char smallarrayshrink"

NUMBA = package_suite(
    "numba",
    {"compiled": tests_of("tests", NUMBA_TESTS)},
    modes=MODES,
    packages=["numba==0.61.2", "numpy==2.2.6", "pytest<9", "hypothesis"],
)


def julia_tests() -> list[Part]:
    """They are copied, since Julia's own files are never instrumented."""
    parts = []
    for version in ("1.10", "1.12"):
        prefix = conda(f"julia={version}")
        files = [prefix / f"share/julia/test/{name}.jl" for name in JULIA_TESTS.split()]
        command = [prefix / "bin/julia", "--startup-file=no", "tests.jl", *(file.name for file in files)]
        parts.append(Part(version, command, [PROGRAMS / "tests.jl", *files], {"JULIA_DEPOT_PATH": "depot:"}))
    return parts


SUITES = [NUMBA, Suite("julia", julia_tests, MODES)]
