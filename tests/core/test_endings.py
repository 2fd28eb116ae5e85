"""A run's verdict covers every way in which its processes end, and no error makes a job wait for ever."""

import json
from pathlib import Path

import pytest

from harness import compile_c, seamsan

SOURCE = Path(__file__).parent / "programs/endings.c"


@pytest.fixture
def program():
    return compile_c(SOURCE, "-Wl,-z,now")


@pytest.mark.parametrize("name", ["unseen_exit", "failing_exit"])
@pytest.mark.parametrize("shell", [[], ["sh", "-c", '"$@"; true', "sh"]], ids=["command", "child"])
def test_a_fault_that_ends_in_the_programs_handler_is_a_crash(program, name, shell):
    assert "null pointer" in seamsan(*shell, program, name).error("crash", SOURCE, mark="fault")["message"]


@pytest.mark.parametrize("flags", [[], ["--leaks", "off"]], ids=" ".join)
def test_a_fault_that_the_program_expects_is_none(program, flags):
    seamsan(program, "expected_fault", flags=flags).assert_clean("done\n")
    result = seamsan(program, "recovered_fault", flags=flags)
    assert (result.errors, result.status) == ([], 3)


def test_a_suppressed_crash_gets_no_clean_summary(program, tmp_path):
    first = seamsan(program, "wild_call")
    assert first.errors
    (tmp_path / "known.json").write_text(json.dumps(first.report))
    result = seamsan(program, "wild_call", flags=["--baseline", tmp_path / "known.json"])
    assert result.errors == [] and "no errors" not in result.stderr and "died of SIGSEGV" in result.stderr


@pytest.mark.parametrize("name", ["wild_call", "saved_wild_call"])
def test_a_call_through_a_bad_pointer_is_not_taken_for_a_return(program, name):
    hints = seamsan(program, name).error("crash")["help"]
    assert "the pointer that was called" in hints[0] and "return address" not in " ".join(hints)


def test_a_killed_child_is_said_to_be_unchecked(program):
    result = seamsan(program, "killed_child")
    result.assert_clean("done\n")
    assert result.unwatched == "SIGKILL ended a child, endings, before its leak check"


@pytest.mark.parametrize("flags", [[], ["--instrument", "none"]], ids=" ".join)
def test_a_forked_worker_goes_on_after_an_error_and_its_status_tells(program, flags):
    result = seamsan(program, "awaited_worker", "bug", flags=flags, timeout=30)
    result.error("use-after-free", SOURCE, mark="worker")
    assert result.stdout == "status 23\ndone\n"
    seamsan(program, "awaited_worker", "fixed", flags=flags).assert_clean("status 0\ndone\n")


def test_a_handler_may_allocate_on_a_small_signal_stack(program, method):
    seamsan(program, "small_signal_stack", flags=method).assert_clean("done\n")
