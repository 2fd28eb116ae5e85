"""The test harness of the Rust that builds seamsan."""

import re
import subprocess
from pathlib import Path

from harness import cached, conda, seamsan

SOURCE = Path(__file__).parent / "programs/gauge.rs"


def built(*flags):
    def build(folder):
        subprocess.run(["rustc", "--edition=2021", "--test", "-g", *flags, SOURCE, "--out-dir", folder], check=True)

    compiler = subprocess.check_output(["rustc", "--version"])
    return cached("rust", [SOURCE, SOURCE.read_text(), flags, compiler], build) / "gauge"


def named(*tests):
    return {f"with_a_long_name::{test}" for test in tests}


READING = {"use-after-free": named("reads", "reads_on_a_thread", "reads_and_panics")}
LOSING = {"leak": named("loses")}


def failures(result):
    return set(re.findall(r"(?m)^test (\S+) (?:- should panic )?\.\.\. FAILED", result.stdout))


def test_a_bug_fails_its_test_with_the_finding_as_its_note(check_suite):
    result = check_suite([built(), "--test-threads=1"], failures, {**READING, **LOSING})
    assert re.search(r"---- with_a_long_name::reads stdout ----\nnote: error\[use-after-free\]", result.stdout)


def test_parallel_tests_are_told_apart(check_suite):
    check_suite([built(), "--test-threads=8", "--skip", "loses"], failures, READING)


def test_a_leak_among_parallel_tests_is_charged_to_its_own():
    """Beside a test that keeps busy, it may be found only at exit."""
    result = seamsan(built(), "--test-threads=8", "--skip", "reads", env={"BUG": 1}, cwd=SOURCE.parent)
    assert set(result.error("leak")["tests"]) == named("loses")
    assert failures(result) <= named("loses", "fails_by_itself")


def test_with_lto_a_test_fails_without_a_note(check_suite):
    command = [built("-Copt-level=1", "-Clto"), "--test-threads=1", "--skip", "panics"]
    check_suite(command, failures, {"use-after-free": named("reads", "reads_on_a_thread"), "leak": named("loses")})


def test_nextest_fails_each_process_that_had_an_error(check_suite, tmp_path):
    (tmp_path / "Cargo.toml").write_text('[package]\nname = "gauge"\nedition = "2021"\n[lib]\npath = "gauge.rs"\n')
    (tmp_path / "gauge.rs").write_text(SOURCE.read_text())
    command = [conda("cargo-nextest=0.9.132") / "bin/cargo-nextest", "nextest", "run", "--no-fail-fast", "--offline"]

    def failed(result):
        return set(re.findall(r"(?m)^ +FAIL .* gauge (\S+)$", result.stderr))

    check_suite(command, failed, {**READING, **LOSING}, cwd=tmp_path)
