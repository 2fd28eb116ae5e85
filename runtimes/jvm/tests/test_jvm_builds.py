"""Maven and Gradle run a project's tests under seamsan, with no change to the project."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import cached, run, seamsan
from harness.toolchains import install

SHOP = Path(__file__).parent / "programs/shop"
QUICK_START = "-XX:TieredStopAtLevel=1"


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(SHOP, tmp_path / "project")


def assert_one_test_failed(result, reports):
    assert len(result.errors) == 1, result.stderr
    (finding,) = result.errors
    assert (finding["kind"], finding["tests"], result.status) == ("use-after-free", ["shop.TillTest.keepsItsTotal"], 23)
    cases = ElementTree.parse(reports / "TEST-shop.TillTest.xml").iter("testcase")
    failures = {case.get("name"): [failure.get("message") for failure in case.iter("failure")] for case in cases}
    (message,) = failures.pop("keepsItsTotal")
    assert finding["message"] in message and "src/main/java/shop/Till.java:19" in message
    assert failures == {"startsEmpty": []}
    assert "src/main/java/shop/Till.java:19" in result.stderr


def test_maven_fails_the_bad_test_and_runs_the_other(oldest, project):
    def resolve(folder):
        shutil.copytree(SHOP, folder)
        install("mvn", "-B", "-f", folder, "test")

    cached("maven", (SHOP / "pom.xml").read_text(), resolve)
    how = {"cwd": project, "env": {"JAVA_HOME": oldest.home, "MAVEN_OPTS": QUICK_START}}
    passing = seamsan("mvn", "-B", "--offline", "test", flags=["--gc-stress"], **how)
    passing.assert_clean()
    assert "Tests run: 2, Failures: 0, Errors: 0" in passing.stdout
    failing = seamsan("mvn", "-B", "--offline", "surefire:test", "-Dbug", **how)
    assert_one_test_failed(failing, project / "target/surefire-reports")
    assert "Tests run: 2, Failures: 1, Errors: 0" in failing.stdout


def test_gradle_with_a_daemon_from_before_the_run(gradle_prefix, middle, jars, project, tmp_path):
    junit = jars("junit:junit:4.13.2")[0].parent
    env = {"JAVA_HOME": middle.home, "GRADLE_USER_HOME": tmp_path / "gradle", "JUNIT": junit, "JAVA_OPTS": QUICK_START}
    (project / "gradle.properties").write_text(f"org.gradle.jvmargs={QUICK_START}\n")
    gradle, how = [gradle_prefix / "bin/gradle", "--offline"], {"cwd": project, "env": env}
    try:
        plain = run([*gradle, "test", "-Pbug=true"], **how)
        assert plain.status == 0, plain.stderr
        up_to_date = seamsan(*gradle, "test", "-Pbug=true", **how)
        assert "Gradle ran no tests" in up_to_date.unwatched and "already running" in up_to_date.unwatched
        failing = seamsan(*gradle, "cleanTest", "test", "-Pbug=true", **how)
    finally:
        run([*gradle, "--stop"], **how)
    assert_one_test_failed(failing, project / "build/test-results/test")
    assert "Gradle ran no tests" not in failing.unwatched and "already running" in failing.unwatched
