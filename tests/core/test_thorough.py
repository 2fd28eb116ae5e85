"""Under --thorough pages are opened in batches. That hides no bug and changes no program."""

import pytest

from harness import compile_c, seamsan

UPSETS = ["threads", "forks", "locked_and_protected", "filtered"]


@pytest.fixture
def thoroughly(programs):
    program = compile_c(programs / "churn.c")
    return lambda *arguments, flags=(): seamsan(program, *arguments, flags=["--thorough", *flags])


@pytest.mark.parametrize("name", ["after_free", *UPSETS])
def test_a_read_after_a_free_stops_at_once(name, thoroughly, programs):
    thoroughly(name, "bug").error("use-after-free", programs / "churn.c")
    fixed = thoroughly(name, "fixed")
    fixed.assert_clean("done\n")
    assert fixed.unwatched == ""


def test_a_read_past_the_end_stops_at_once(thoroughly):
    error = thoroughly("past_the_end", "bug").error("buffer-overflow")
    assert error["stacks"]["access"][0]["function"] == "past_the_end"
    thoroughly("past_the_end", "fixed").assert_clean("done\n")


def test_a_program_goes_on_after_the_read(thoroughly):
    result = thoroughly("after_free", "bug", flags=["--keep-going"])
    assert ([error["kind"] for error in result.errors], result.stdout) == (["use-after-free"], "done\n")


def test_a_pointer_in_a_freed_block_hides_no_leak(thoroughly):
    leak = thoroughly("old_pointer", "bug").error("leak")
    assert leak["stacks"]["alloc"][0]["function"] == "leave_a_pointer_in_a_freed_block"
    thoroughly("old_pointer", "fixed").assert_clean("done\n")
