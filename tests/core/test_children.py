"""No child's bug passes in silence, however it was made and whenever it ends."""

import contextlib
import os
import shutil
import signal

import pytest

from harness import compile_c, seamsan


@pytest.fixture
def program(programs):
    return compile_c(programs / "children.c")


@pytest.mark.parametrize(
    "name", ["bare_fork", "fork_by_number", "clone_by_number", "clone_function", "quick_end", "end_by_number"]
)
def test_a_child_that_starts_or_ends_past_the_usual_handlers(name, program, programs):
    seamsan(program, name, "bug").error("leak", programs / "children.c", mark="lose")
    result = seamsan(program, name, "fixed")
    result.assert_clean("done\n")
    assert (result.report["coverage"]["leak_checks"], result.unwatched) == (2, "")


def test_a_fork_that_no_hook_sees_is_named(program):
    assert "forked past the C library" in seamsan(program, "fork_by_instruction", "bug").unwatched


@pytest.mark.parametrize("name", ["reaped", "reaped_by_waitid"])
def test_a_child_that_dies_past_the_handler(name, program):
    assert "a child died of SIGSEGV" in seamsan(program, name, "bug").error("crash")["message"]
    seamsan(program, name, "fixed").assert_clean("done\n")


def test_an_orphan_that_dies_past_the_handler(program):
    if tuple(map(int, os.uname().release.split(".")[:2])) < (6, 15):
        pytest.skip("the kernel forgets how a reaped process ended")
    seamsan(program, "never_reaped", "bug").error("crash")


def test_a_crash_that_the_child_reported_counts_once(program):
    assert "null pointer" in seamsan(program, "reported_crash").error("crash")["message"]


def test_a_parent_is_checked_after_its_vfork_child_was_stopped(program):
    assert {error["kind"] for error in seamsan(program, "after_vfork").errors} == {"use-after-free", "double-free"}


@pytest.mark.parametrize("how", ["chdir", "fchdir", "execveat", "syscall"])
def test_a_static_program_in_another_folder_is_named(how, program, programs, tmp_path):
    tool = shutil.copy(compile_c(programs / "bugs.c", "-static"), tmp_path / "tool")
    result = seamsan(program, "start", how, tmp_path)
    result.assert_clean("done\ndone\n")
    assert result.unwatched.startswith(f"{tool} was not checked: it is linked statically")


def test_a_shell_is_watched_and_the_environment_stays_empty(program):
    result = seamsan(program, "shell_leaves_environment")
    result.assert_clean("done\n")
    assert result.report["coverage"]["processes"] == 3


@pytest.mark.parametrize("name", ["ends_with_its_input", "ends_when_asked"])
def test_a_child_that_is_ending_is_waited_for(name, program, programs):
    result = seamsan(program, name, "bug")
    result.error("leak", programs / "children.c", mark="lose")
    assert result.report["coverage"]["survivors"] == []


@pytest.mark.parametrize("flags", [[], ["--wait-children", "0"], ["--wait-children", "50ms"]], ids=" ".join)
def test_a_daemon_is_always_named(flags, program):
    for _ in range(5):
        result = seamsan(program, "sleeps_as_a_daemon", "bug", "20000", flags=flags)
        survivors = result.report["coverage"]["survivors"]
        assert {survivor["program"] for survivor in survivors} == {str(program.resolve())}
        # Without a wait, the one that is named may be the daemon's parent, which has ended since.
        with contextlib.suppress(ProcessLookupError):
            os.kill(max(survivor["pid"] for survivor in survivors), signal.SIGKILL)


def test_any_child_is_waited_for_on_request(program, programs):
    result = seamsan(program, "sleeps_as_a_daemon", "bug", "700", flags=["--wait-children", "1m"])
    result.error("leak", programs / "children.c", mark="lose")
