"""A finding names the threads that had a hand in it."""

import re

from harness import compile_c, seamsan

NAMES = r"the block was allocated on the main thread, freed on thread \d+ \(cleaner\), used on thread \d+\."


def last_advice(source, pause):
    return seamsan(compile_c(source, "-pthread"), str(pause)).error("use-after-free", source)["help"][-1]


def test_a_use_long_after_the_free_is_no_race(programs):
    assert re.fullmatch(NAMES, last_advice(programs / "handover.c", 100_000))


def test_a_use_just_after_the_free_points_to_a_race(programs):
    # A busy machine may keep the reader waiting.
    attempts = (last_advice(programs / "handover.c", 0) for _ in range(30))
    assert any(re.match(NAMES + ".*points to a race", advice) for advice in attempts)


def test_threads_that_wait_to_report_can_be_stopped_by_the_one_that_does(programs):
    result = seamsan(compile_c(programs / "together.c", "-pthread"), flags=["--keep-going"])
    assert [error["kind"] for error in result.errors] == ["use-after-free"] * 8
    assert result.unwatched == ""
