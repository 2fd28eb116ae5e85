"""Programs that do unusual things rightly run as they do unwatched."""

import pytest

from harness import compile_c, run, seamsan

IN_C = ["edges", "libc_by_handle", "signal_view", "threads_at_exit", "exit_holding_block", "main_thread_exits"]


@pytest.mark.parametrize("flags", [[], ["--thorough"], ["--keep-going"]], ids=" ".join)
@pytest.mark.parametrize("name", IN_C)
def test_c(name, flags, method, correct):
    assert run([correct, name]).stdout == "done\n"
    result = seamsan(correct, name, flags=[*flags, *method])
    result.assert_clean("done\n")
    assert (result.unwatched, result.report["coverage"]["leak_checks"]) == ("", 1)


def test_a_buffer_grows_by_three_million_single_bytes(correct):
    seamsan(correct, "growing").assert_clean("done\n")


@pytest.mark.parametrize("name", ["new_handler", "throwing_static", "cancel"])
def test_unwinding_passes_the_hooks(name, programs):
    seamsan(compile_c(programs / "bugs.cpp"), name).assert_clean("done\n")


@pytest.mark.parametrize("linking", ["-shared-libgcc", "-static-libstdc++"])
def test_a_program_keeps_its_own_operators(linking, programs):
    program = compile_c(programs / "bugs.cpp", "-DOWN_OPERATORS", linking)
    seamsan(program, "replaced_operators").assert_clean("done\n")


def test_a_child_that_aborts_on_purpose_is_a_note(correct):
    result = seamsan(correct, "death_test")
    result.assert_clean("done\n")
    assert [note["kind"] for note in result.notes] == ["crash"]
