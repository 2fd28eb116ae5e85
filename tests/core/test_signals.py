"""A program finds its signals, masks and signal stacks as a plain run has them, and its bugs are still caught."""

import os
import shutil
import signal

import pytest

from harness import SEAMSAN, compile_c, run, seamsan, unavailable


@pytest.fixture
def program(programs):
    return compile_c(programs / "signals.c", "-lrt", "-Wl,-z,now")


@pytest.mark.parametrize(
    "prefix",
    [
        ["env", "--default-signal"],
        ["env", "--ignore-signal"],
        ["env", "--block-signal"],
        ["env", "--ignore-signal=PIPE", "--block-signal=CHLD,SEGV"],
        ["sh", "-c", 'exec "$@" <&- >&-', "sh"],
    ],
    ids=" ".join,
)
def test_what_is_inherited_reaches_the_program_and_its_child(prefix, program):
    plain = run([*prefix, program, "inheritance"])
    watched = run([*prefix, SEAMSAN, "run", program, "inheritance"], timeout=20)
    assert watched.status == 0
    assert watched.stderr.startswith(plain.stderr + "seamsan: no errors;")


@pytest.mark.parametrize(
    "name",
    [
        "timer",
        "another_thread_waits",
        "pending_until_unblocked",
        "mask_restored_by_a_jump",
        "blocked_worker",
        "small_stack",
        "exit_on_small_stack",
        "freed_signal_stack",
        "old_functions",
    ],
)
def test_a_correct_program(name, program, method):
    assert run([program, name]).stdout == "done\n"
    result = seamsan(program, name, flags=method, timeout=20)
    result.assert_clean("done\n")
    assert (result.unwatched, result.notes) == ("", [])


@pytest.mark.parametrize("flags", [[], ["--keep-going"]], ids=" ".join)
@pytest.mark.parametrize("name", ["timer", "blocked_worker", "small_stack", "old_functions"])
def test_a_bug_is_caught_at_its_line(name, flags, program, programs):
    result = seamsan(program, name, "bug", flags=flags)
    result.error("use-after-free", programs / "signals.c", mark=name)
    assert result.stdout == ("done\n" if flags else "")


def test_a_handler_that_aborts_on_a_small_stack_shows_the_fault(program, programs):
    result = seamsan(program, "abort_on_small_stack")
    result.error("crash", programs / "signals.c", mark="abort_on_small_stack")
    assert result.report["ending"] == {"signal": signal.SIGABRT}


def test_a_stack_that_runs_out_in_a_hook_is_put_down_to_seamsan(program):
    assert run([program, "tiny_coroutine"]).stdout == "done\n"
    assert "seamsan may be the cause" in seamsan(program, "tiny_coroutine").error("crash")["help"][0]


def test_a_correct_program_takes_no_fault(programs, method, tmp_path):
    if not shutil.which("strace"):
        unavailable("strace is not installed")
    host = compile_c(programs / "neighbours.c", "-ldl")
    library = compile_c(programs / "operators.cpp", "-shared", "-fPIC")
    script = f"{host} unloading fixed {library} && /usr/bin/python3 -c 'import ssl, os; os.system(\"true\")'"
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=execve", "-o", tmp_path / "trace"]
    assert run([*trace, SEAMSAN, "run", *method, "sh", "-c", script]).status == 0
    text = (tmp_path / "trace").read_text()
    assert os.fspath(host) in text
    assert "SIGSEGV" not in text
