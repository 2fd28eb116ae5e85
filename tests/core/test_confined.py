"""A process that has given up rights runs as it would unwatched, and still reports."""

import os
import shutil

import pytest

from harness import compile_c, run, seamsan, unavailable

FILTERS = ["no-sockets", "failing-sockets", "no-advice", "few-calls"]


@pytest.fixture
def confined(programs, tmp_path):
    def start(twin, how, then, **options):
        if how in ("user", "root") and os.geteuid() != 0:
            pytest.skip("only root can do that")
        return seamsan(compile_c(programs / "confined.c"), "run", twin, how, then, tmp_path, **options)

    return start


@pytest.mark.parametrize("how", ["user", "root", "descriptors", *FILTERS])
def test_a_bug_is_reported_and_its_twin_is_silent(how, confined, method, programs):
    confined("bug", how, "free", flags=method).error("double-free", programs / "confined.c", mark="free")
    confined("fixed", how, "free", flags=method).assert_clean("done\n")


@pytest.mark.parametrize("how", ["user", "no-sockets"])
def test_a_leak_is_found(how, confined, programs):
    confined("bug", how, "lose").error("leak", programs / "confined.c", mark="lose")


@pytest.mark.parametrize("how", ["root", "few-calls"])
def test_a_leak_check_that_cannot_be_made_is_named(how, confined):
    assert "unchecked in a process" in confined("bug", how, "lose").unwatched


@pytest.mark.parametrize(("how", "cause"), [("user", "change of user"), ("no-sockets", "seccomp filter")])
def test_a_child_that_could_not_use_the_library_runs_and_is_named(how, cause, confined):
    result = confined("fixed", how, "shell")
    result.assert_clean("done\n")
    assert result.unwatched.startswith("/bin/sh was not checked")
    assert cause in result.unwatched
    assert "ld.so" not in result.stderr


def test_a_child_is_watched_when_sockets_only_fail(confined):
    result = confined("fixed", "failing-sockets", "shell")
    assert (result.status, result.unwatched, result.report["coverage"]["processes"]) == (0, "", 2)


def test_memory_is_locked_within_the_usual_limit(programs, method):
    program = compile_c(programs / "confined.c")
    if run([program, "lock_memory"]).status != 0:
        pytest.skip("less than 8 MiB may be locked")
    seamsan(program, "lock_memory", flags=method).assert_clean("done\n")
    seamsan(program, "lock_memory", "bug", flags=method).error("use-after-free", programs / "confined.c", mark="locked")


@pytest.mark.parametrize("twin", ["bug", "fixed"])
def test_under_qemu(twin, programs, bugs):
    if not shutil.which("qemu-x86_64-static"):
        unavailable("qemu-x86_64-static is not installed")
    # The emulator itself can't be watched, so it is told to hand the run on. The limit ends a start-up that runs away.
    script = 'ulimit -d 2000000; qemu-x86_64-static -E "LD_PRELOAD=$LD_PRELOAD" -E "SEAMSAN_RUN=$SEAMSAN_RUN" "$@"'
    result = seamsan("sh", "-c", script, "sh", bugs, "overflow", twin, flags=["--guard-method", "mprotect"])
    if twin == "bug":
        result.error("buffer-overflow", programs / "bugs.c", mark="overflow")
    else:
        result.assert_clean("done\n")
        assert result.report["coverage"]["leak_checks"] == 2
