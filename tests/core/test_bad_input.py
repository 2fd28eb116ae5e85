"""What can't be checked gets its cause and the documented status, and never "no errors"."""

import os
import shutil
import subprocess

import pytest

from harness import SEAMSAN, compile_c, run, seamsan, unavailable


def assert_refused(result, status, cause):
    assert (result.status, result.stdout) == (status, "")
    assert cause in result.stderr
    assert cause in result.report["failure"]
    assert "no errors" not in result.stderr


def test_a_missing_command():
    assert_refused(seamsan("no-such-command"), 127, "command not found")


@pytest.mark.parametrize("path", ["/etc/passwd", "/etc"])
def test_a_file_that_cannot_be_run(path):
    assert_refused(seamsan(path), 126, "Permission denied")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-static"], "linked statically"),
        (["-static-pie"], "linked statically"),
        (["-fsanitize=address"], "AddressSanitizer"),
        (["-fsanitize=address", "-static-libasan"], "AddressSanitizer"),
        (["-Wl,--defsym=malloc=main"], "its own malloc"),
    ],
)
def test_a_program_whose_malloc_cannot_be_replaced(flags, cause, programs):
    assert_refused(seamsan(compile_c(programs / "bugs.c", *flags), "overflow"), 125, cause)


@pytest.mark.parametrize(
    ("compiler", "cause"), [(["cc", "-m32", "-nostdlib", "-emain"], "32-bit"), (["musl-gcc"], "musl")]
)
def test_a_program_for_another_platform(compiler, cause, tmp_path):
    if not shutil.which(compiler[0]):
        unavailable(f"{compiler[0]} is not installed")
    subprocess.run([*compiler, "-xc", "-", "-o", tmp_path / "main"], input=b"int main() { return 0; }", check=True)
    assert_refused(seamsan(tmp_path / "main"), 125, cause)


def test_a_script_whose_interpreter_is_static(programs, tmp_path):
    script = tmp_path / "script"
    script.write_text(f"#!{compile_c(programs / 'bugs.c', '-static')} overflow\n")
    script.chmod(0o755)
    assert_refused(seamsan(script), 125, "linked statically")


def test_a_setuid_program(bugs, tmp_path):
    program = shutil.which("su")
    if os.geteuid() == 0:
        program = shutil.copy(bugs, tmp_path)
        os.chown(program, 65534, -1)
        os.chmod(program, 0o4755)
    assert_refused(seamsan(program, "--help"), 125, "setuid")


@pytest.mark.parametrize("path", ["missing/report.json", ".", "/proc/report.json"])
def test_a_report_that_cannot_be_written_stops_the_run_before_it_starts(path, tmp_path):
    result = run([SEAMSAN, "run", "--json", path, "echo", "ran"], cwd=tmp_path)
    assert (result.status, result.stdout) == (125, "")
    assert f"can't write the report to {path}" in result.stderr


@pytest.mark.parametrize("arguments", [["--align", "3", "true"], ["--leaks", "some", "true"], ["--nope", "true"], []])
def test_wrong_options(arguments):
    result = run([SEAMSAN, "run", *arguments])
    assert result.status == 125
    assert result.stderr.startswith("error:")


def test_an_own_name_that_matches_nothing():
    assert_refused(seamsan("true", flags=["--own", "libnothing"]), 125, "--own libnothing")
