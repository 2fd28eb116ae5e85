import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from harness import SEAMSAN, compile_c, run, seamsan

# Six settings and nine fills.
CLEAN_RUNS = 15


def hunt(*command, **options):
    return seamsan(*command, action="hunt", **options)


def blind_hunt(*command):
    """The program stands for code that can't be instrumented, in which a first run misses most."""
    return hunt(*command, flags=["--instrument", "none"])


def reproduce(result):
    """Runs the last line of a hunt's report in a shell."""
    command = result.stderr.splitlines()[-1].strip()
    assert command == result.report["reproduction"]["command"]
    return run(["bash", "-c", command], env={"PATH": f"{SEAMSAN.parent}:{os.environ['PATH']}"})


@pytest.mark.parametrize(
    ("arguments", "kind", "options"),
    [
        (["stale"], "use-after-free", ""),
        (["leak"], "leak", ""),
        (["crash"], "crash", ""),
        (["late"], "use-after-free", r"--guard-site \S*faults\+0x\w+\S* "),
        (["read", "32", "-1"], "buffer-underflow", "--guard before "),
        (["read", "24", "24"], "buffer-overflow", "--align 8 "),
        (["read", "13", "13"], "buffer-overflow", "--align 1 "),
    ],
)
def test_finds_the_line_and_the_command_that_reproduces_it(faults, arguments, kind, options):
    result = blind_hunt(faults, *arguments)
    result.error(kind, "faults.c", mark=arguments[0])
    assert result.stderr.count("error[") == 1
    assert "found it in 3 of 3 runs" in result.stderr
    assert re.match(f"seamsan run {options}--instrument none -- ", result.report["reproduction"]["command"])
    again = reproduce(result)
    assert again.status == 23
    assert f"error[{kind}]: {result.errors[0]['message']}" in again.stderr


@pytest.mark.parametrize("place", [["32", "-1"], ["24", "24"], ["13", "13"]], ids=" ".join)
def test_one_run_instruments_everything(faults, place, tmp_path):
    shutil.copy(faults, tmp_path / "tool")
    subprocess.run(["strip", tmp_path / "tool"], check=True)
    result = seamsan(tmp_path / "tool", "read", *place, action="hunt")
    assert "run 2 with --instrument all: buffer-" in result.stderr
    assert result.report["reproduction"]["command"].startswith("seamsan run --instrument all -- ")


def test_the_command_is_quoted_for_a_shell(faults):
    result = hunt("sh", "-c", f'test "$0" = "it\'s" &&\n{faults} stale', "it's")
    assert "error[use-after-free]" in reproduce(result).stderr


def test_a_correct_program_keeps_its_status_and_prints_once(faults):
    result = hunt(faults, "status", "3")
    assert (result.status, result.stdout, result.errors, result.unwatched) == (3, "once\n", [], "")
    assert "--thorough" in result.stderr
    assert "--gc-stress" not in result.stderr
    assert hunt(faults, "status", "0", flags=["--show-output"]).stdout == "once\n" * CLEAN_RUNS


@pytest.mark.parametrize("mode", ["tagged", "word"])
def test_a_fault_from_tight_alignment_is_no_finding(faults, mode):
    assert seamsan(faults, mode, flags=["--align", "1"]).status == 23
    result = hunt(faults, mode)
    result.assert_clean()
    assert "a run with --align 1 ended early" in result.unwatched


def test_repeats_find_a_flaky_bug_and_say_how_often(faults, tmp_path):
    hunt(faults, "flaky", tmp_path / "once").assert_clean()
    result = hunt(faults, "flaky", tmp_path / "often", flags=["--repeat", "10"])
    result.error("use-after-free", "faults.c", mark="stale")
    assert "--seed 1" in result.report["reproduction"]["command"]
    assert "found it in 1 of 10 runs" in result.stderr
    assert "no settings found it in every run" in result.stderr


def test_settings_that_found_it_by_luck_give_way_to_reliable_ones(faults, tmp_path):
    result = blind_hunt(faults, "lucky", tmp_path / "runs")
    result.error("use-after-free", "faults.c", mark="lucky")
    assert "found it in 3 of 3 runs" in result.stderr
    assert "--guard-site" in result.report["reproduction"]["command"]
    assert reproduce(result).status == 23


def test_a_leak_does_not_end_the_hunt_and_stays_in_its_report(faults):
    result = blind_hunt(faults, "both")
    assert [error["kind"] for error in result.errors] == ["buffer-overflow", "leak"]
    assert "--align 1" in result.report["reproduction"]["command"]


def test_a_run_that_gave_up_at_its_start_is_not_called_clean(faults):
    result = hunt(faults, "picky")
    assert "with --align 1: ended differently, with status 1, so it proves nothing" in result.stderr
    assert "a run with --align 1 ended early" in result.unwatched
    assert "no errors, but the command ended with status 127" in hunt("sh", "-c", "./missing").stderr


def test_a_time_limit_alone_repeats(faults, tmp_path):
    hunt(faults, "flaky", tmp_path / "runs", flags=["--time-limit", "1h"]).error("use-after-free")


def test_the_time_limit_kills_the_command_with_its_children(faults, tmp_path):
    result = hunt("sh", "-c", f"{faults} hang {tmp_path}/runs & echo $!; wait", flags=["--time-limit", "2"])
    assert result.status == 125
    assert result.report["failure"] == "the time limit passed before the first run had ended"
    assert not os.path.exists(f"/proc/{int(result.stdout)}/exe")


def test_an_interrupt_ends_the_hunt(faults, tmp_path):
    runs = tmp_path / "runs"
    with subprocess.Popen([SEAMSAN, "hunt", "--time-limit", "1m", faults, "hang", runs]) as process:
        while not (runs.exists() and runs.read_text()) and process.poll() is None:
            time.sleep(0.02)
        process.terminate()
    assert (process.returncode, runs.read_text()) == (-signal.SIGTERM, ".")


@pytest.mark.parametrize("feed", ["cat {input} | {hunt}", "{hunt} < {input}"])
def test_every_run_gets_the_same_input(faults, tmp_path, feed):
    text = "".join(f"{number}\n" for number in range(50_000))
    (tmp_path / "input").write_text(text)
    command = feed.format(input=tmp_path / "input", hunt=f"{SEAMSAN} hunt {faults} copy {tmp_path}/copy")
    assert run(["sh", "-c", command]).status == 0
    assert (tmp_path / "copy").read_text() == text * CLEAN_RUNS


@pytest.mark.parametrize("action", ["run", "hunt"])
def test_a_refusal_is_one_line(action):
    result = seamsan("no-such-command", action=action)
    assert (result.status, result.stderr) == (127, "seamsan: no-such-command: command not found\n")
    assert result.report["failure"] == "no-such-command: command not found"


def test_the_help_says_that_the_command_runs_many_times():
    assert "many times" in run([SEAMSAN, "hunt", "-h"]).stdout


def test_alignment_is_not_blamed_for_a_crash_in_every_run(programs):
    result = hunt(compile_c(programs.parents[1] / "core/programs/endings.c"), "wild_call")
    result.error("crash")
    assert "alignment" not in result.stderr
