import json
import os
import re
import sys
from xml.etree import ElementTree

import pytest

from harness import ROOT, SEAMSAN, run, seamsan, venv


@pytest.fixture
def run_suite(native, tmp_path):
    """Runs pytest. The result's `failures` holds what it says of each test that did not pass."""

    def run_suite(*arguments, wrapped=False, python=sys.executable):
        junit, report = tmp_path / "junit.xml", tmp_path / "report.json"
        command = [python, "-m", "pytest", "-p", "pytest_seamsan", "-p", "no:cacheprovider", "-c", os.devnull]
        command += ["--rootdir=.", "--confcutdir=.", f"--junitxml={junit}", *arguments]
        env = {"NATIVE": native, "PYTHONPATH": ROOT / "python", "PATH": f"{SEAMSAN.parent}:{os.environ['PATH']}"}
        if wrapped:
            result = seamsan(*command, cwd="suite", env=env)
        else:
            result = run([*command, "--seamsan", f"--seamsan-args=--json {report}"], cwd="suite", env=env)
            result.report = json.loads(report.read_text())
        cases = list(ElementTree.parse(junit).iter("testcase")) if junit.exists() else []
        problems = [(case, problem) for case in cases for problem in case if problem.tag in ("failure", "error")]
        result.failures = {case.get("name"): problem.text for case, problem in problems}
        result.cases = {case.get("name"): [child.tag for child in case] for case in cases}
        if cases:
            suite = ElementTree.parse(junit).find("testsuite")
            result.counts = [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
            assert len(cases) == len(result.cases) == result.counts[0], result.stdout
        result.stderr += result.stdout
        return result

    return run_suite


def assorted(*names):
    return [f"assorted.py::test_{name}" for name in names]


@pytest.mark.parametrize(("workers", "wrapped"), [("2", False), ("0", True)])
def test_one_buggy_test_among_twenty_fails_alone(run_suite, workers, wrapped):
    result = run_suite("twenty.py", "-n", workers, wrapped=wrapped)
    finding = result.error("use-after-free", "suite/native.c", "suite/twenty.py", mark="stale")
    assert finding["tests"] == ["twenty.py::test_stale"]
    assert "1 failed, 19 passed" in result.stdout
    assert list(result.failures) == ["test_stale"]
    assert result.failures["test_stale"].startswith("error[use-after-free]")


def test_the_oldest_python(run_suite):
    result = run_suite("twenty.py", python=venv("3.8", "pytest==8.3.5"))
    assert list(result.failures) == ["test_stale"], result.stderr


def test_a_test_in_a_forked_child_fails_with_its_finding(run_suite):
    tests = assorted("leak", "teardown", "crash", "waived", "clean")
    result = run_suite("--forked", *tests, python=venv("3.12", "pytest==8.3.5", "pytest-forked==1.7.5"))
    assert {name: text.split(":")[0] for name, text in result.failures.items()} == {
        "test_leak": "error[leak]",
        "test_teardown": "error[use-after-free]",
        "test_crash": "error[crash]",
    }, result.stderr


def test_each_error_fails_the_test_that_made_it(run_suite):
    result = run_suite("assorted.py", "-k", "not crash and not exit")
    assert "does not know 'leek'" in result.failures.pop("test_misspelt_kind"), result.stderr
    assert {name: text.split(":")[0] for name, text in result.failures.items()} == {
        "test_leak": "error[leak]",
        "test_damage": "error[buffer-overflow]",
        "test_same_line[3]": "error[use-after-free]",
        "test_same_line[4]": "error[use-after-free]",
        "test_teardown": "error[use-after-free]",
        "test_expected_to_fail": "error[use-after-free]",
        "test_child": "error[use-after-free]",
        "test_other_kind_waived": "error[use-after-free]",
    }, result.stderr
    (leak,) = [finding for finding in result.errors if finding["kind"] == "leak"]
    assert leak["tests"] == assorted("leak")
    assert leak["count"] == 10


def test_a_marker_waives_known_findings(run_suite):
    result = run_suite(*assorted("waived", "clean"))
    result.assert_clean()
    waived = {(note["kind"], note["suppressed"]["rule"]) for note in result.notes if note["suppressed"]}
    assert waived == {("use-after-free", "fixed upstream"), ("leak", "fixed upstream")}


def test_a_scan_at_exit_still_names_the_test(run_suite):
    result = run_suite("--seamsan-scan=exit", *assorted("clean", "leak", "thread_starts"))
    assert result.error("leak", "suite/native.c", mark="leak")["tests"] == assorted("leak")
    assert result.failures == {}


@pytest.mark.parametrize("workers", ["0", "1"])
def test_an_error_that_is_found_late_fails_its_own_test_once(run_suite, workers):
    result = run_suite("late.py", "-n", workers)
    assert "= 7 failed, 4 passed" in result.stdout, result.stderr
    assert (result.status, result.counts) == (23, [11, 7, 0, 0])
    assert {name: text.split(":")[0] for name, text in result.failures.items()} == {
        **{f"test_holds[{outcome}]": "error[leak]" for outcome in ("pass", "skip", "xfail", "fail")},
        "test_teardown": "error[leak]",
        "test_setup": "error[use-after-free]",
        "test_damage": "error[use-after-free]",
    }
    assert result.cases["test_holds[skip]"] == ["properties", "failure"]
    assert "its own reason" in result.failures["test_holds[fail]"]
    assert "FAILED late.py::test_holds[pass]" in result.stdout


def test_the_right_test_fails_among_thousands(run_suite, tmp_path):
    """Their names go round the journal's ring several times."""
    (tmp_path / "many.py").write_text(
        "import ctypes, os, pytest\n"
        "@pytest.mark.parametrize('number', range(1500), ids=lambda number: f'{number:0100}')\n"
        "def test(number): assert number != 1400 or ctypes.CDLL(os.environ['NATIVE']).sum(4, True)\n"
    )
    result = run_suite(tmp_path / "many.py", "--seamsan-scan=exit", f"--confcutdir={tmp_path}")
    assert list(result.failures) == [f"test[{1400:0100}]"], result.stderr


def test_the_session_goes_on_after_each_death(run_suite):
    result = run_suite("deaths.py", "-rs", wrapped=True)
    assert re.search(r"= 6 failed, 3 passed, 1 skipped, \d+ warnings? in", result.stdout), result.stderr
    assert (result.status, result.counts) == (23, [10, 6, 0, 1])
    for text in ("its output", "its reason", "UserWarning: before any crash"):
        assert text in result.stdout
    for name, start in {
        "test_leaks": "error[leak]",
        "test_crashes": "error[crash]",
        "test_aborts": "error[crash]",
        "test_exits": "The process exited with status 0",
        "test_crashes_in_teardown": "error[crash]",
    }.items():
        assert result.failures[name].startswith(start)
    assert "assert sys.maxsize == 0" in result.failures["test_fails"]
    assert result.cases["test_passes"] == ["properties"]


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_test_that_crashes_its_process_fails_with_the_finding(run_suite, workers):
    result = run_suite("-n", workers, *assorted("crash", "clean"))
    assert result.error("crash", "suite/native.c", mark="crash")["tests"] == assorted("crash")
    assert result.report["coverage"]["unfinished_tests"] == assorted("crash")
    assert result.failures["test_crash"].startswith("error[crash]")
    assert result.counts == [2, 1, 0, 0]


def test_a_test_that_exits_is_a_failure_that_can_stop_the_session(run_suite):
    result = run_suite("-x", *assorted("exit", "clean"))
    assert (result.status, result.counts) == (1, [1, 1, 0, 0]), result.stderr
    assert "a process ended during the test assorted.py::test_exit" in result.stderr


def test_an_abort_in_a_worker_is_no_death_test(run_suite):
    result = run_suite("-n", "1", *assorted("crash_by_abort", "clean"))
    assert result.error("crash")["tests"] == assorted("crash_by_abort")
    assert result.failures["test_crash_by_abort"].startswith("error[crash]")


def test_a_script_sees_one_pytest_that_fails_after_a_crash(native):
    script = f"{sys.executable} -m pytest -p pytest_seamsan -p no:cacheprovider -c /dev/null --rootdir=. $*; echo $?"
    env = {"NATIVE": native, "PYTHONPATH": ROOT / "python", "PYTEST_ADDOPTS": "--confcutdir=."}
    result = seamsan("sh", "-c", script, "sh", *assorted("crash", "clean"), cwd="suite", env=env)
    assert re.search(r"= 1 failed, 1 passed in .*\n1\n$", result.stdout), result.stdout
    assert result.error("crash")["tests"] == assorted("crash")


def test_without_the_plug_in_a_finding_still_names_its_test(native):
    options = ["-p", "no:cacheprovider", "-c", os.devnull, "--rootdir=.", "--confcutdir=."]
    result = seamsan(sys.executable, "-m", "pytest", *options, "twenty.py", cwd="suite", env={"NATIVE": native})
    assert result.error("use-after-free")["tests"] == ["twenty.py::test_stale"]


def test_a_program_that_embeds_pytest_is_not_started_again():
    code = "import pytest; print('started'); raise SystemExit(pytest.main(['-p', 'pytest_seamsan', '--seamsan']))"
    result = run([sys.executable, "-c", code], env={"PYTHONPATH": ROOT / "python"})
    assert (result.status, result.stdout) == (4, "started\n")
    assert "run that with `seamsan run -- COMMAND`" in result.stderr
