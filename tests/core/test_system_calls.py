"""A system call that is given a freed or too short block is a finding, and not an EFAULT."""

import pytest

from harness import compile_c, run, seamsan

FREED = ["stat", "open", "statx", "select", "ioctl", "readv", "recvmsg", "waitpid", "execv"]
SHORT = ["fstat-short", "uname-short", "poll-short", "epoll_wait-short", "getsockname-short", "recv-short"]


@pytest.fixture
def program(programs):
    return compile_c(programs / "system_calls.c")


@pytest.mark.parametrize("name", FREED + SHORT)
def test_a_bad_block(name, program, programs):
    kind = "use-after-free" if name in FREED else "buffer-overflow"
    finding = seamsan(program, "call", "bug", name).error(kind, programs / "system_calls.c")
    assert finding["message"].startswith(f"{name.removesuffix('-short')}()")
    assert finding["stacks"]["access"][0]["function"] == "call"
    seamsan(program, "call", "fixed", name).assert_clean("done\n")


def test_the_call_succeeds_if_the_run_goes_on(program, method):
    result = seamsan(program, "call", "bug", "stat", flags=["--keep-going", *method])
    result.error("use-after-free")
    assert result.stdout == "done\n"


def test_memory_that_the_kernel_does_not_touch_is_no_finding(program):
    assert run([program, "memory_that_goes_untouched"]).stdout == "done\n"
    seamsan(program, "memory_that_goes_untouched").assert_clean("done\n")
