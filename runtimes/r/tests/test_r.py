"""R from conda-forge and from the system, with a library of the tests' own."""

import functools
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import compile_c, conda, run, seamsan, unavailable

PROGRAMS = Path(__file__).parent / "programs"
SCRIPT, LIBRARY = PROGRAMS / "main.R", PROGRAMS / "faulty.c"
pytestmark = pytest.mark.parametrize("build", ["conda", "system"])


@functools.lru_cache(None)
def tools(build):
    """Rscript, and the library built for it."""
    rscript = conda("r-base=4.4.3") / "bin/Rscript" if build == "conda" else shutil.which("Rscript", path="/usr/bin")
    include = subprocess.check_output([rscript or unavailable("R is not installed"), "-e", "cat(R.home('include'))"])
    return rscript, compile_c(LIBRARY, "-shared", "-fPIC", f"-I{include.decode()}", name="faulty.so")


def command(build, *arguments):
    rscript, library = tools(build)
    return [rscript, "main.R", library, *arguments]


@pytest.mark.parametrize(
    ("name", "kind", "rounds", "flags", "advice"),
    [
        ("overrun", "buffer-overflow", "1", [], "XLENGTH"),
        ("overrun", "buffer-overflow", "5000", [], "XLENGTH"),
        ("protect", "use-after-free", "1", ["--gc-stress"], "PROTECT"),
        ("kept", "use-after-free", "1", [], "R_PreserveObject"),
        ("refuse", "leak", "1", [], "R_alloc"),
    ],
)
def test_a_bug_has_its_lines_and_its_twin_is_unchanged(build, name, kind, rounds, flags, advice):
    result = seamsan(*command(build, name, "bug", rounds), flags=flags, cwd=PROGRAMS)
    assert advice in result.error(kind, SCRIPT, LIBRARY, mark=name)["help"][0]
    fixed = command(build, name, "fixed", rounds)
    result = seamsan(*fixed, flags=flags, cwd=PROGRAMS)
    plain = run(fixed, cwd=PROGRAMS).stdout
    result.assert_clean()
    # A compiled function prints its address.
    assert (result.stdout.split("<bytecode")[0], result.unwatched) == (plain.split("<bytecode")[0], "")


def test_frames_interleave_in_their_true_order(build):
    access = seamsan(*command(build, "kept", "bug"), cwd=PROGRAMS).error("use-after-free")["stacks"]["access"]
    own = [frame["function"] for frame in access if frame["own"]]
    assert own[:5] == ["first_kept", "<anonymous>", "call_back", "<anonymous>", "<top level>"]


def test_a_sourced_file_has_its_lines(build):
    rscript, _, *arguments = command(build, "overrun", "bug", "1")
    result = seamsan(rscript, "-e", "source('main.R')", *arguments, cwd=PROGRAMS)
    result.error("buffer-overflow", SCRIPT, LIBRARY, mark="overrun")
