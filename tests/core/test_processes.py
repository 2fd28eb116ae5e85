"""The command keeps its streams, status and signals, and its children are watched."""

import json
import os
import pty
import signal
import subprocess
import time

import pytest

from harness import SEAMSAN, compile_c, run, seamsan


@pytest.mark.parametrize("how", ["fork", "vfork", "execle", "execlp", "fexecve", "posix_spawn", "system", "popen"])
def test_a_child_with_an_empty_environment_is_checked(how, correct, bugs, programs):
    result = seamsan(correct, "start", how, bugs, "overflow", "bug")
    finding = result.error("buffer-overflow", programs / "bugs.c", mark="overflow")
    assert finding["process"]["program"] == str(bugs.resolve())


def test_an_emptied_environment_looks_empty():
    result = seamsan("env", "-i", "A=1", "LD_PRELOAD=libm.so.6", "env")
    result.assert_clean("A=1\nLD_PRELOAD=libm.so.6\n")


def test_streams_arguments_and_status_pass_through():
    result = run([SEAMSAN, "run", "sh", "-c", 'cat; echo "$1" >&2; exit 7', "sh", "--json"], stdin=b"in")
    assert (result.status, result.stdout) == (7, "in")
    assert result.stderr.startswith("--json\nseamsan: no errors")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGPIPE, signal.SIGUSR1])
def test_seamsan_dies_of_the_commands_signal(number):
    result = seamsan("sh", "-c", f"kill -{int(number)} $$")
    assert (result.status, result.report["ending"]) == (-number, {"signal": number})
    assert ("without a leak check" in result.unwatched) == (number != signal.SIGTERM)


def test_an_ignored_signal_stays_ignored():
    assert run(["nohup", SEAMSAN, "run", "sh", "-c", "kill -HUP $$; echo alive"]).stdout == "alive\n"


def test_a_daemon_is_named_and_lives_on(correct, tmp_path):
    flag = tmp_path / "flag"
    result = seamsan(correct, "daemonise", flag)
    result.assert_clean("done\n")
    assert [survivor["program"] for survivor in result.report["coverage"]["survivors"]] == [str(correct.resolve())]
    flag.touch()
    for _ in range(2000):
        if not flag.exists():
            break
        time.sleep(0.01)
    assert not flag.exists()


def test_a_child_that_cannot_be_watched_runs_and_is_listed(programs):
    static = compile_c(programs / "bugs.c", "-static")
    result = seamsan("sh", "-c", f"{static} overflow fixed; true")
    result.assert_clean("done\n")
    assert f"{static} was not checked: it is linked statically" in result.unwatched
    assert "no errors in what was watched" in result.stderr


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_told_not_to(no_color, coloured, bugs):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run([SEAMSAN, "run", bugs, "overflow", "bug"], stderr=theirs, env=environment, timeout=60)
    text = os.read(ours, 65536)
    assert b"buffer-overflow" in text
    assert (b"\x1b[" in text) == coloured


def test_ldd_says_what_it_says_unwatched(bugs):
    result = seamsan("sh", "-c", f"ldd {bugs}; true")
    result.assert_clean()
    assert ("libc.so" in result.stdout, "seamsan.so" in result.stdout, result.unwatched) == (True, False, "")


def test_seamsan_under_itself_is_no_allocator():
    result = seamsan(SEAMSAN, "run", "true")
    assert (result.status, result.unwatched) == (0, "")


@pytest.mark.parametrize("option", [["--gc-stress"], ["--guard-site", "libnothing.so+0x10"]], ids=" ".join)
def test_an_option_that_had_no_effect_is_named(option):
    assert seamsan("/usr/bin/python3", "-c", "", flags=option).unwatched.startswith(f"{option[0]} had no effect")


def test_a_killed_run_leaves_no_clean_report(tmp_path):
    command = [SEAMSAN, "run", "--json", "report.json", "--report-dir", "all", "sh", "-c"]
    assert run([*command, "true"], cwd=tmp_path).status == 0
    assert run([*command, "kill -KILL $PPID"], cwd=tmp_path, env={"TMPDIR": tmp_path}).status == -signal.SIGKILL
    assert "did not finish" in json.loads((tmp_path / "report.json").read_text())["failure"]
    assert len(list((tmp_path / "all").iterdir())) == 2
    assert run([SEAMSAN, "report", "all"], cwd=tmp_path).status == 125


def test_a_killed_run_keeps_the_baseline_that_it_was_to_renew(tmp_path):
    run([SEAMSAN, "run", "--json", "known.json", "true"], cwd=tmp_path)
    before = (tmp_path / "known.json").read_text()
    flags = ["--json", "known.json", "--baseline", "known.json"]
    run([SEAMSAN, "run", *flags, "sh", "-c", "kill -KILL $PPID"], cwd=tmp_path, env={"TMPDIR": tmp_path})
    assert (tmp_path / "known.json").read_text() == before
