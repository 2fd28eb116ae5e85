"""A thread is watched from its start, whether it allocates or not."""

from pathlib import Path

import pytest

from harness import compile_c, seamsan

SOURCE = Path(__file__).parent / "programs/new_threads.c"


@pytest.fixture
def program():
    return compile_c(SOURCE, "-fopenmp")


def test_an_overflow_of_its_stack_has_its_line(program):
    assert "ran past the end of its stack" in seamsan(program, "deep").error("crash", SOURCE, mark="deep")["message"]


# At some of these sizes the stack runs out inside a probe.
@pytest.mark.parametrize("size", range(244, 272, 4))
def test_an_overflow_on_a_thread_of_openmps_names_the_setting(program, size):
    finding = seamsan(program, "openmp", env={"OMP_STACKSIZE": f"{size}K"}).error("crash")
    assert "OMP_STACKSIZE" in " ".join(finding["help"])
    assert next(frame["function"] for frame in finding["stacks"]["access"] if frame["own"]) == "with_arrays"


def test_an_overflow_beside_another_thread_is_no_sign_of_a_race(program):
    text = " ".join(seamsan(program, "deep_in_company").error("crash")["help"])
    assert "1 other thread ran inside" in text and "race" not in text


def test_its_argument_is_no_leak_while_it_runs(program):
    seamsan(program, "arguments_of_running_threads", flags=["--leaks", "all"]).assert_clean("done\n")
