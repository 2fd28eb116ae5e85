"""Two threads are caught in the act, and a hunt tests a library's thread safety."""

from pathlib import Path

import pytest

from harness import compile_c, seamsan

PROGRAMS = Path(__file__).parent / "programs"
SOURCE = PROGRAMS / "races.c"


@pytest.mark.parametrize(("way", "words"), [("global", "`total`"), ("block", "8 bytes of a heap block")])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_lost_update_shows_both_threads(way, words, level):
    error = seamsan(compile_c(SOURCE, level), way, flags=["--races"]).error("data-race", SOURCE, mark=way)
    assert words in error["message"]
    assert error["stacks"]["other"][0]["line"] == error["stacks"]["access"][0]["line"]


@pytest.mark.parametrize("way", ["locked", "atomic"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_locks_and_atomics_pass(way, level):
    seamsan(compile_c(SOURCE, level), way, flags=["--races"]).assert_clean("done\n")


def test_a_hunt_looks_for_races_by_itself():
    result = seamsan(compile_c(SOURCE), "global", action="hunt")
    result.error("data-race", SOURCE, mark="global")
    assert "--races" in result.report["reproduction"]["command"]


def test_a_hunt_proves_that_a_library_needs_a_lock():
    source = PROGRAMS / "unsafe_library.c"
    library = compile_c(source, "-DLIBRARY", "-shared", "-fPIC", "-s", name="libconvert.so")
    error = seamsan(compile_c(source, library), action="hunt").error("data-race")
    assert "call `convert` at once: libconvert.so is not thread-safe" in error["message"]
