"""The tests that NumPy, SciPy, pandas, PyArrow, scikit-learn and h5py ship in their wheels."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from harness import venv
from soak.model import JUNIT, METHODS, KnownBug, Part, Suite

VERSION = "3.13"
# NumPy's tests of its allocator interface build an extension with Meson.
PACKAGES = ["numpy==2.5.*", "scipy==1.18.*", "pandas==3.1.*", "pyarrow==27.*", "pytest", "hypothesis", "meson", "ninja"]
QUICK = "not slow and not xslow and not network and not single_cpu and not db and not clipboard"


def package_suite(
    package: str,
    paths: dict[str, str],
    modes: tuple[str, ...] = (*METHODS, "instrument"),
    exempt: dict[str, str] | None = None,
    packages: list[str] = PACKAGES,
    known_bugs: tuple[KnownBug, ...] = (),
) -> Suite:
    """`paths` has each part's files and folders."""

    def prepare() -> list[Part]:
        interpreter: Path = venv(VERSION, *packages)
        site = interpreter.parents[1] / f"lib/python{VERSION}/site-packages"
        pytest: list[str | Path] = [interpreter, "-m", "pytest", "--quiet", "--tb=short", f"--junit-xml={JUNIT}"]
        pytest += [f"--config-file={os.devnull}", f"--rootdir={site}", f"--confcutdir={site}", "--disable-warnings"]
        pytest += ["-p", "no:cacheprovider", "--assert=plain", "--hypothesis-seed=1", "-m", QUICK]
        pytest += [f"--deselect={package}/{test}" for test in exempt or {}]

        environment = {"PATH": f"{interpreter.parent}:{os.defpath}"}
        files = {name: [str(site / package / path) for path in part.split()] for name, part in paths.items()}
        flags = ("--keep-going",) if known_bugs else ()
        return [Part(name, [*pytest, *files[name]], environment=environment, flags=flags) for name in paths]

    return Suite(package, prepare, modes, exempt or {}, known_bugs)


def tests_of(folder: str, names: str) -> str:
    return " ".join(f"{folder}/test_{name}.py" for name in names.split())


NUMPY = package_suite(
    "numpy",
    {
        "arrays": tests_of("_core/tests", "multiarray"),
        "functions": tests_of("_core/tests", "umath ufunc numeric nditer indexing"),
        "types": tests_of("_core/tests", "stringdtype strings dtype datetime array_coercion dlpack mem_policy"),
        "libraries": tests_of("lib/tests", "nanfunctions function_base arraypad loadtxt")
        + " fft ma/tests/test_core.py",
    },
)

SCIPY = package_suite(
    "scipy",
    {
        "images": tests_of("ndimage/tests", "morphology interpolation measurements"),
        "solvers": "linalg/tests/test_lapack.py integrate/tests/test_quadpack.py optimize/tests/test_minpack.py "
        "interpolate/tests/test_fitpack2.py _lib/tests/test_ccallback.py",
    },
)

PANDAS = package_suite(
    "pandas",
    {
        "tables": "tests/libs tests/tslibs tests/test_algos.py tests/internals tests/io/json/test_ujson.py "
        "tests/io/parser/test_c_parser_only.py tests/groupby/test_libgroupby.py",
    },
)

PANDAS_WIDE = replace(
    package_suite(
        "pandas",
        {
            "arrays": "tests/arrays tests/dtypes tests/scalar",
            "indexes": "tests/indexes tests/tseries",
            "windows": "tests/window tests/strings",
            "arithmetic": "tests/arithmetic",
            "series": "tests/series",
        },
        modes=METHODS,
    ),
    name="pandas-wide",
)

PYARROW = package_suite(
    "pyarrow",
    # `memory` counts the whole pool's bytes, so it comes before `json`, whose threads go on freeing after a test.
    {"arrays": tests_of("tests", "memory array compute convert_builtin scalars table types ipc json")},
    exempt={
        f"tests/test_memory.py::test_debug_memory_pool_{setting}": "tests its allocator with a deliberate overflow"
        for setting in ["none", "empty", "unknown"]
    },
)

OLDER = ["numpy==2.2.6", "scipy==1.15.3", "scikit-learn==1.6.1", "h5py==3.13.0", "pytest<9", "hypothesis"]

SKLEARN = package_suite(
    "sklearn",
    {"models": "svm tree/tests/test_tree.py metrics/tests/test_dist_metrics.py neighbors/tests/test_kd_tree.py"},
    modes=METHODS,
    packages=OLDER,
    known_bugs=(
        KnownBug(
            "buffer-overflow",
            "svm_train",
            "when all weights are zero, libsvm writes the start of the first of no classes",
        ),
    ),
)

H5PY = package_suite("h5py", {"files": "tests"}, modes=METHODS, packages=OLDER)

SUITES = [PANDAS_WIDE, NUMPY, SCIPY, PANDAS, PYARROW, SKLEARN, H5PY]
