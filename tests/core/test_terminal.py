"""Under an interactive shell, job control and Python's prompt work as they do unwatched."""

import os

import pexpect
import pytest

from harness import SEAMSAN, python


@pytest.fixture
def shell(tmp_path):
    environment = {**os.environ, "PS1": "shell> ", "TERM": "xterm", "HOME": str(tmp_path), "LC_ALL": "C.UTF-8"}
    with pexpect.spawn("bash", ["--norc"], env=environment, cwd=tmp_path, timeout=30, encoding="utf-8") as shell:
        shell.delaybeforesend = None
        shell.expect_exact("shell> ")
        yield shell


def resume_once_stopped(shell):
    shell.expect("Stopped.*shell> ")
    shell.sendline("fg")
    shell.expect_exact(" run ")


def assert_ends_clean(shell):
    shell.expect("no errors.*shell> ")
    shell.sendline("echo status $?")
    shell.expect_exact("status 0")


def test_a_pipeline_is_suspended_and_resumed(shell):
    shell.sendline(f"{SEAMSAN} run sh -c 'echo ready; head -1' | stdbuf -oL tr a-z A-Z")
    shell.expect_exact("READY")
    shell.sendcontrol("z")
    resume_once_stopped(shell)
    shell.sendline("typed")
    shell.expect_exact("TYPED")
    assert_ends_clean(shell)


@pytest.mark.parametrize("signal", ["STOP", "TSTP"])
def test_a_program_that_stops_only_itself_gives_the_terminal_back(signal, shell):
    shell.sendline(f"{SEAMSAN} run sh -c 'kill -{signal} $$; echo $((6 * 37))'")
    resume_once_stopped(shell)
    shell.expect_exact("222")
    assert_ends_clean(shell)


def test_pythons_prompt_is_interrupted_suspended_and_resumed(shell):
    shell.sendline(f"{SEAMSAN} run {python('3.13')} -q")
    shell.expect_exact(">>> ")
    # Python sleeps through a signal that comes just before a sleep, and goes on to a line's next statement after one.
    shell.send("x = 6; any(print(x * 111) or __import__('time').sleep(0.1) for _ in range(999))\r")
    shell.expect_exact("666")
    shell.sendintr()
    shell.expect("KeyboardInterrupt.*>>> ")
    shell.sendcontrol("z")
    resume_once_stopped(shell)
    shell.send("print(x * 37); exit()\r")
    shell.expect_exact("222")
    assert_ends_clean(shell)
