"""Real allocators, as shared libraries and hidden inside one."""

import shutil
import subprocess
from pathlib import Path

import pytest

from harness import compile_c, run, seamsan, venv

PROGRAMS = Path(__file__).parent / "programs"
HIDDEN = ["-DJEMALLOC", "-l:libjemalloc_pic.a", "-Wl,--exclude-libs,ALL", "-lm"]
BUILDS = {
    "hidden jemalloc": HIDDEN,
    "shared jemalloc": ["-DJEMALLOC", "-ljemalloc"],
    "shared mimalloc": ["-DMIMALLOC", "-lmimalloc"],
    "shared tcmalloc": ["-l:libtcmalloc_minimal.so.4"],
}


def program(flags):
    library = compile_c(PROGRAMS / "store.c", "-shared", "-fPIC", *flags, name="libstore.so")
    return compile_c(PROGRAMS / "main.c", str(library)), library


@pytest.mark.parametrize("flags", [[], ["--instrument", "all"], ["--instrument", "none"]], ids=" ".join)
@pytest.mark.parametrize("build", BUILDS)
def test_its_blocks_are_watched(build, flags):
    main, _ = program(BUILDS[build])
    seamsan(main, "bug", flags=flags, cwd=PROGRAMS).error("use-after-free", PROGRAMS / "store.c")
    result = seamsan(main, flags=flags, cwd=PROGRAMS)
    result.assert_clean("7 1\n")
    assert result.unwatched == ""


def test_a_program_that_is_linked_to_one_is_checked():
    main = compile_c(PROGRAMS / "main.c", str(PROGRAMS / "store.c"), *BUILDS["shared jemalloc"])
    seamsan(main, "bug", cwd=PROGRAMS).error("use-after-free", PROGRAMS / "store.c")


def test_a_stripped_one_is_named(tmp_path):
    library = shutil.copy(program(HIDDEN)[1], tmp_path)
    subprocess.run(["strip", library], check=True)
    result = seamsan(compile_c(PROGRAMS / "main.c", library))
    result.assert_clean("7 1\n")
    assert "jemalloc in libstore.so is an allocator of its own" in result.unwatched


def test_a_rust_librarys_stripped_jemalloc_is_found():
    interpreter, script = venv("3.8", "numpy==1.19.5", "polars==0.14.0"), PROGRAMS / "column.py"
    seamsan(interpreter, script, "bug", cwd=PROGRAMS).error("use-after-free", script)
    result = seamsan(interpreter, script, "fixed", cwd=PROGRAMS)
    result.assert_clean(run([interpreter, script, "fixed"]).stdout)
    assert "jemalloc" not in result.unwatched


@pytest.mark.parametrize("build", ["shared jemalloc", "shared mimalloc", "shared tcmalloc"])
def test_heaps_arenas_and_queries_work_as_in_a_plain_run(build):
    main = compile_c(PROGRAMS / "interfaces.cpp", *BUILDS[build])
    assert run([main]).stdout == "done\n"
    result = seamsan(main, cwd=PROGRAMS)
    result.assert_clean("done\n")
    assert ("made a heap or an arena" in result.unwatched) == (build != "shared tcmalloc")
