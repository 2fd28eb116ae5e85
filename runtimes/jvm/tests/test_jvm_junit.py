"""Under JUnit an error fails its own test, and no other result changes."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import run, seamsan, venv

PROGRAMS = Path(__file__).parent / "programs"
LAUNCHER = "org.junit.platform.console.ConsoleLauncher"
FINDING = "error[use-after-free]"
IN_BOTH = ["badPlain", "badAndFails", "badAndAborts", "badAndExpectsAnything", "badOnAnotherThread"]
PARALLEL = [
    f"-Djunit.jupiter.execution.parallel.{setting}"
    for setting in ["enabled=true", "mode.default=concurrent", "config.strategy=fixed", "config.fixed.parallelism=4"]
]


@pytest.fixture
def platform(jars):
    return jars("org.junit.platform:junit-platform-console-standalone:1.11.3")


@pytest.fixture
def console(oldest, platform, tmp_path):
    """Runs a class under the console launcher. Returns the run, and each test's outcome and message by its name."""
    classes = [oldest.compile(folder, [oldest.compile("app"), *platform]) for folder in ["jupiter", "vintage"]]

    def launch(name, *options, jdk=oldest, jars=platform, flags=(), is_watched=True):
        arguments = [LAUNCHER, "execute", "--select-class", name, "--reports-dir", tmp_path]
        command = jdk.command(*arguments, options=["-XX:TieredStopAtLevel=1", *options], class_path=[*classes, *jars])
        result = seamsan(*command, flags=flags, cwd=PROGRAMS) if is_watched else run(command)
        cases = [case for file in tmp_path.glob("TEST-*.xml") for case in ElementTree.parse(file).iter("testcase")]
        assert cases, result.stdout + result.stderr
        return result, {case.get("name").replace("()", ""): outcome(case) for case in cases}

    return launch


def outcome(case):
    end = next((child for child in case if child.tag in ["failure", "error", "skipped"]), None)
    return ("passed", "") if end is None else (end.tag, end.get("message", ""))


def failed_by(finding, outcomes):
    return {name for name, (end, message) in outcomes.items() if end == "failure" and message.startswith(finding)}


def charged(result):
    return {test for finding in result.errors for test in finding["tests"]}


@pytest.mark.parametrize("options", [[], PARALLEL], ids=["serial", "parallel"])
def test_each_bad_jupiter_test_fails_with_its_finding(console, options):
    _, plain = console("jupiter.Faulty", *options, is_watched=False)
    result, outcomes = console("jupiter.Faulty", "-Dbugs=true", *options)
    bad = {*IN_BOTH, "badNested", "secondOfThree(int)[2]", "firstOfTwo[1]"}
    assert failed_by(FINDING, outcomes) == bad
    assert {name: outcomes[name] for name in plain.keys() - bad} == {name: plain[name] for name in plain.keys() - bad}
    assert "Faulty.java:20" in outcomes["badPlain"][1] and "Faulty.java:20" in result.stderr
    assert outcomes["badAndFails"][1].endswith("ended with org.opentest4j.AssertionFailedError: its own reason")
    methods = [*IN_BOTH, "secondOfThree[2]", "firstOfTwo[1]"]
    assert charged(result) == {"jupiter.Faulty$Inner.badNested", *(f"jupiter.Faulty.{name}" for name in methods)}
    assert (result.status, result.report["coverage"]["unfinished_tests"]) == (23, [])


@pytest.mark.parametrize("name", ["jupiter.Faulty", "vintage.Faulty"])
def test_a_correct_suite_keeps_its_results(console, newest, name):
    plain, expected = console(name, jdk=newest, is_watched=False)
    result, outcomes = console(name, "-Xcheck:jni", jdk=newest, flags=["--gc-stress"])
    assert (outcomes, result.status, result.errors) == (expected, plain.status, [])
    assert "WARNING in native method" not in result.stdout and "JUnit" not in result.unwatched


def test_junit_6_is_followed(console, middle, jars):
    latest = jars("org.junit.platform:junit-platform-console-standalone:6.0.1")
    _, outcomes = console("jupiter.Faulty", "-Dbugs=true", jdk=middle, jars=latest)
    assert len(failed_by(FINDING, outcomes)) == len(IN_BOTH) + 3


def test_a_bug_in_set_up_fails_the_class(console):
    result, _ = console("jupiter.SetUp", "-Dbugs=true")
    assert charged(result) == {"jupiter.SetUp"}
    assert re.search(r"\b1 containers failed.*\b1 tests successful", result.stdout, re.DOTALL)


def test_leaks_and_damage_fail_the_test_that_left_them(console):
    result, outcomes = console("jupiter.Leaky")
    assert failed_by("error[leak]", outcomes) == {"a_loses"}
    assert failed_by("error[buffer-overflow]", outcomes) == {"f_writesInPadding"}
    assert {outcomes[name][0] for name in ["b_keeps", "c_leavesThreadsBusy", "g_follows"]} == {"passed"}
    assert outcomes["e_failsBeforeItsCleanUp"] == ("failure", "its own reason")
    guilty = ["a_loses", "b_keeps", "e_failsBeforeItsCleanUp", "f_writesInPadding"]
    assert charged(result) == {f"jupiter.Leaky.{name}" for name in guilty}


def test_junit_4_on_the_platform_fails_each_bad_test(console):
    result, outcomes = console("vintage.Faulty", "-Dbugs=true")
    assert failed_by(FINDING, outcomes) == set(IN_BOTH)
    assert charged(result) == {f"vintage.Faulty.{name}" for name in IN_BOTH}


@pytest.mark.parametrize("version", ["4.12", "4.13.2"])
def test_junit_4_counts_each_bad_test_once(oldest, jars, version):
    junit = jars(f"junit:junit:{version}")
    class_path = [oldest.compile("vintage", [oldest.compile("app"), *junit]), *junit]
    classes = [f"vintage.Faulty{inner}" for inner in ["", "$Many", "$SetUp", "$Old"]]
    result = oldest.check("org.junit.runner.JUnitCore", *classes, options=["-Dbugs=true"], class_path=class_path)
    failed = re.findall(rf"\d+\) (.*)\njava.lang.AssertionError: {re.escape(FINDING)}", result.stdout)
    others = ["secondOfThree[1](vintage.Faulty$Many)", "vintage.Faulty$SetUp", "testBad(vintage.Faulty$Old)"]
    assert sorted(failed) == sorted([*(f"{name}(vintage.Faulty)" for name in IN_BOTH), *others])
    assert "Tests run: 16,  Failures: 10" in result.stdout
    assert result.report["coverage"]["unfinished_tests"] == []
    assert "vintage.Faulty$Many.secondOfThree[1]" in charged(result)


def test_java_frames_outlast_the_first_of_pytests_tests(oldest, tmp_path):
    (tmp_path / "test_java.py").write_text(f"""
import jpype

def setup_module():
    jpype.startJVM("-Dnatives={oldest.library()}", classpath=["{oldest.compile("app")}"])

def test_first():
    jpype.JClass("app.Bugs").main(["freeTwice"])

def test_second():
    jpype.JClass("app.Bugs").handle()
""")
    python = venv("3.12", "pytest==8.3.5", "jpype1==1.5.2")
    env = {"JAVA_HOME": oldest.home, "PYTHONPATH": Path(__file__).parents[3] / "python"}
    pytest_command = [python, "-m", "pytest", "-p", "pytest_seamsan", "-p", "no:faulthandler"]
    result = seamsan(*pytest_command, flags=["--leaks", "off"], cwd=tmp_path, env=env)
    assert "2 failed" in result.stdout
    (second,) = [finding for finding in result.errors if finding["tests"] == ["test_java.py::test_second"]]
    for stack in ["access", "free", "alloc"]:
        assert "app.Bugs.handle" in [frame["function"] for frame in second["stacks"][stack]]
