"""GoogleTest, linked in from the system's archive, and as conda-forge's shared library."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import compile_c, conda, seamsan, unavailable

SOURCE = Path(__file__).parent / "programs/gauge_test.cpp"
GUILTY = {"use-after-free": {"Gauge.Reads", "All/Levels.OfAGaugeWithALongName/1"}, "leak": {"Gauge.Loses"}}


def with_archive():
    if not Path("/usr/include/gtest/gtest.h").exists():
        unavailable("GoogleTest is not installed")
    return compile_c(SOURCE, "-lgtest")


def with_library():
    prefix = conda("gtest=1.18.0")
    return compile_c(
        SOURCE,
        f"-I{prefix}/include",
        f"{prefix}/lib/libgtest.so",
        f"-Wl,-rpath,{prefix}/lib",
        "-Wl,--allow-shlib-undefined",
    )


def failures(result):
    return set(re.findall(r"(?m)^\[  FAILED  \] (\S+\.[^\s,]+)", result.stdout))


@pytest.mark.parametrize(("build", "style"), [(with_archive, "fast"), (with_library, "threadsafe")])
def test_a_bug_fails_its_test_in_the_output_and_the_result_file(check_suite, tmp_path, build, style):
    results = tmp_path / "results.json"
    check_suite([build(), f"--gtest_death_test_style={style}", f"--gtest_output=json:{results}"], failures, GUILTY)
    suite = next(it for it in json.loads(results.read_text())["testsuites"] if it["name"] == "Gauge")
    messages = {test["name"]: test["failures"][0]["failure"] for test in suite["testsuite"] if "failures" in test}
    assert re.match(r"faulty\.h:7\nerror\[use-after-free\]", messages["Reads"])
    assert "error[leak]" in messages["Loses"]


def test_an_error_outside_the_tests_shows_in_the_programs_status():
    script = f"{with_archive()} --gtest_filter='Prepared.*'; echo status $?"
    result = seamsan("sh", "-c", script, env={"BUG": 1, "IN_SET_UP": 1}, cwd=SOURCE.parent)
    assert result.error("use-after-free")["tests"] == []
    assert "[  PASSED  ] 1 test" in result.stdout
    assert "status 23" in result.stdout


def test_a_stripped_program_ends_at_its_first_error(tmp_path):
    program = shutil.copy(with_archive(), tmp_path)
    subprocess.run(["strip", program], check=True)
    result = seamsan(program, env={"BUG": 1}, cwd=tmp_path)
    assert "stripped, so GoogleTest could not be followed" in result.error("use-after-free")["help"][-1]
    assert result.stdout.endswith("[ RUN      ] Gauge.Reads\n")
