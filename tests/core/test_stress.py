"""Under stress nothing breaks, and at a limit seamsan guards less and says so."""

import json
import os
import signal
import subprocess

import pytest

from harness import SEAMSAN, compile_c, run, seamsan

SCENARIOS = ["many_threads", "small_stacks", "short_threads", "fork_and_dlopen", "signals", "locked_memory"]


@pytest.fixture
def stress(programs):
    return compile_c(programs / "stress.c", "-ldl")


@pytest.mark.parametrize("name", [*SCENARIOS, "huge_block", "no_mappings_left", "addresses_wrap_around"])
def test_stress(name, method, stress):
    seamsan(stress, name, "1", flags=method).assert_clean("done\n")


@pytest.mark.parametrize("name", ["fork_and_dlopen", "stays_level"])
def test_stress_with_every_block_guarded(name, method, stress):
    seamsan(stress, name, "2", flags=["--thorough", *method]).assert_clean("done\n")


def test_the_program_keeps_its_share_of_mappings(stress):
    result = seamsan(stress, "many_live_blocks", flags=["--thorough", "--guard-method", "mprotect"])
    result.assert_clean("done\n")
    with open("/proc/sys/vm/max_map_count") as limit:
        assert ("mappings ran short" in result.unwatched) == (int(limit.read()) < 160_000)


def test_a_limited_address_space_ends_in_enomem(stress, method):
    seamsan("sh", "-c", f"ulimit -v 400000; exec {stress} until_memory_ends 1", flags=method).assert_clean("done\n")


def test_a_program_that_leaves_no_memory_for_the_last_checks_ends_as_it_meant_to(stress):
    result = seamsan("sh", "-c", f"ulimit -v 200000; exec {stress} exits_with_no_memory_left")
    assert (result.status, result.stdout, result.errors) == (7, "still buffered\n", [])
    assert "the checks at exit failed" in result.unwatched


@pytest.mark.parametrize("seed", ["1", "2", "3"])
def test_a_program_that_scribbles_over_its_memory_gets_a_report(seed, stress):
    result = seamsan(stress, "scribbles", seed, flags=["--keep-going"])
    assert result.status == 23
    assert {"buffer-overflow", "buffer-underflow", "invalid-free"} <= {error["kind"] for error in result.errors}


def start_waiting(bugs, report):
    """A run that has had an error, and whose command now waits for a line."""
    script = f"{bugs} overflow bug; echo $$; read line; {bugs} overflow bug; echo ended"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([SEAMSAN, "run", "--json", report, "sh", "-c", script], start_new_session=True, **pipes)
    return process, int(process.stdout.readline())


@pytest.mark.parametrize("how", ["interrupt the group", "terminate seamsan", "kill the command"])
def test_findings_outlast_a_signal(how, bugs, tmp_path):
    process, command = start_waiting(bugs, tmp_path / "report.json")
    target, number = {
        "interrupt the group": (-process.pid, signal.SIGINT),
        "terminate seamsan": (process.pid, signal.SIGTERM),
        "kill the command": (command, signal.SIGKILL),
    }[how]
    os.kill(target, number)
    assert process.wait(60) == 23
    report = json.loads((tmp_path / "report.json").read_text())
    assert ([finding["kind"] for finding in report["findings"]], report["ending"]) == (
        ["buffer-overflow"],
        {"signal": number},
    )


def test_the_program_does_not_hang_when_seamsan_dies(bugs, tmp_path):
    process, _ = start_waiting(bugs, tmp_path / "report.json")
    process.kill()
    assert process.communicate(b"\n", timeout=60)[0] == b"done\nended\n"


def test_a_full_disk_is_named():
    result = run([SEAMSAN, "run", "--json", "/dev/full", "true"])
    assert result.status == 125
    assert "No space left on device" in result.stderr
