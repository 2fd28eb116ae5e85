"""A sample is watched, and the process never notices."""

import sys

import pytest

from harness import SEAMSAN, compile_c, run, seamsan


@pytest.fixture
def serving(programs):
    return compile_c(programs / "serving.c")


@pytest.mark.parametrize(
    ("bug", "kind"), [("stale", "use-after-free"), ("overflow", "buffer-overflow"), ("leak", "leak")]
)
def test_a_bug_that_repeats_is_found_and_the_process_ends_as_it_would(serving, bug, kind):
    result = seamsan(serving, bug, flags=["--production"])
    result.error(kind, "serving.c", mark=bug)
    assert (result.stdout, result.report["ending"]) == ("served\n", {"exit_code": 0})


@pytest.mark.parametrize("interval", ["8MB", "20kB"])
def test_the_summary_says_how_much_was_sampled(serving, interval):
    result = seamsan(serving, "none", flags=["--production", "--sample-interval", interval])
    result.assert_clean("served\n")
    coverage = result.report["coverage"]
    # A million blocks count for 320 bytes each.
    assert 2e8 < coverage["blocks"] * coverage["sample_interval"] < 5e8
    assert "no errors in the sample; 1 process; sampled: " in result.stderr


def test_a_snapshot_does_not_say_that_nothing_was_sampled():
    script = "import os, subprocess, sys; subprocess.run([sys.argv[1], 'snapshot', str(os.getpid())], stderr=1)"
    result = seamsan(sys.executable, "-c", script, SEAMSAN, flags=["--production", "--sample-interval", "20kB"])
    assert "sampled: one block in each 20" in result.stdout


def test_a_python_object_is_sampled_with_its_lines():
    script = """
import ctypes
for number in range(300_000):
    address = id(bytes(100))
    ctypes.string_at(address + 40, 8)
print("served")"""
    result = seamsan(sys.executable, "-c", script, flags=["--production"])
    error = result.error("use-after-free")
    lines = [
        next(it["line"] for it in error["stacks"][stack] if it["function"] == "<module>")
        for stack in ("alloc", "free", "access")
    ]
    assert (lines, result.stdout) == ([4, 4, 5], "served\n")


def test_blocks_that_only_python_numbers_hold_are_no_leak():
    script = """
import ctypes
malloc = ctypes.CDLL(None).malloc
malloc.restype = ctypes.c_size_t
handles = [malloc(1000) for _ in range(200_000)]"""
    seamsan(sys.executable, "-c", script, flags=["--production"]).assert_clean()


def test_the_programs_allocator_stays():
    script = "import ctypes; print(ctypes.CDLL(None).malloc_usable_size(ctypes.c_void_p(MALLOC(1))))"
    script = script.replace("MALLOC", "ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(('malloc', ctypes.CDLL(None)))")
    for preload in ["", "libjemalloc.so.2"]:
        command, env = [sys.executable, "-c", script], {"LD_PRELOAD": preload}
        flags = ["--production", "--sample-interval", "1TB"]
        seamsan(*command, flags=flags, env=env).assert_clean(run(command, env=env).stdout)


@pytest.mark.parametrize("flags", [["--thorough"], ["--on-error", "stop"], ["--sample-interval", "often"]])
def test_what_does_not_go_with_it_is_refused(flags):
    result = run([SEAMSAN, "run", "--production", *flags, "--", "true"])
    assert (result.status, flags[0] in result.stderr) == (125, True)
