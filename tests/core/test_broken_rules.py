"""The rules of fork and of unloading, and what is said of a crash that stays unexplained."""

import pytest

from harness import compile_c, seamsan


@pytest.fixture
def forking(programs):
    return compile_c(programs / "forking.c", "-fopenmp")


@pytest.mark.parametrize("scenario", ["mutex", "crowded", "table", "openmp"])
def test_a_child_that_waits_for_its_parents_thread_is_ended(forking, programs, scenario):
    result = seamsan(forking, scenario, timeout=30)
    sources = [] if scenario == "openmp" else [programs / "forking.c"]
    error = result.error("invalid-call", *sources, mark=scenario)
    assert ("OpenMP's threads" if scenario == "openmp" else "a lock") in error["message"]
    assert "/* the fork */" in result.stderr and "forked here" in result.stderr


def test_a_child_may_wait_for_its_own_thread(forking):
    seamsan(forking, "patient").assert_clean()


@pytest.mark.parametrize(("scenario", "sentence"), [("call", "count_words() was called"), ("data", "was read")])
def test_a_use_of_an_unloaded_library_has_the_line_that_closed_it(programs, scenario, sentence):
    source = programs / "unloading.c"
    command = [compile_c(source), compile_c(source, "-DPLUGIN", "-shared", "-fPIC", name="libplugin.so")]
    result = seamsan(*command, scenario)
    assert sentence in result.error("use-after-free", source, mark=scenario)["message"]
    assert "unloaded here" in result.stderr
    seamsan(*command, "held").assert_clean("3\n")


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ("exception", "std::out_of_range: no row 7"),
        ("assertion", "Assertion `argc == 99' failed"),
        ("message", "the disk is full"),
        ("threads", "1 other thread ran inside last_words at that moment"),
    ],
)
def test_an_unexplained_crash_says_what_is_known(programs, scenario, words):
    result = seamsan(compile_c(programs / "last_words.cpp"), scenario)
    assert words in "\n".join(result.error("crash")["help"])
    assert ("spin_beside" in result.stderr) == (scenario == "threads")
