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


def user_of_operators(build):
    flags = ["-std=c++17", "-Wl,--no-as-needed", *BUILDS[build]]
    if build == "hidden jemalloc":
        flags = [compile_c(PROGRAMS / "operators.cpp", "-shared", "-fPIC", *flags, name="liboperators.so")]
    else:
        flags = [PROGRAMS / "operators.cpp", *flags, "-lstdc++"]
    return compile_c(PROGRAMS / "operators_main.c", *map(str, flags))


@pytest.mark.parametrize("build", BUILDS)
def test_its_new_and_delete_are_watched(build):
    main = user_of_operators(build)
    for form in ["one", "row", "nothrow", "aligned"]:
        seamsan(main, form, cwd=PROGRAMS).error("buffer-overflow", PROGRAMS / "operators.cpp")
    result = seamsan(main, "none", cwd=PROGRAMS)
    result.assert_clean("1 0\n")
    assert result.unwatched == ""


# Debian's mimalloc is built as C, and aborts where it would throw.
@pytest.mark.parametrize("build", ["shared jemalloc", "shared tcmalloc"])
def test_its_new_still_runs_the_handler_and_throws(build):
    seamsan(user_of_operators(build), "exhausting", cwd=PROGRAMS).assert_clean("1 1\n")
