"""What a test session adds or leaves out changes nothing for a correct suite, and costs a finding no line."""

import shutil
import sys
from pathlib import Path

import pytest

from harness import ROOT, seamsan


def run_suite(*arguments, python_options=()):
    plug_ins = ["-p", "pytest_seamsan", "-p", "no:cacheprovider"]
    command = [sys.executable, *python_options, "-m", "pytest", *plug_ins, "-c", "/dev/null", "--confcutdir=."]
    return seamsan(*command, *arguments, cwd="suite", env={"PYTHONPATH": ROOT / "python"})


@pytest.mark.parametrize("options", [[], ["-X", "dev"]], ids=["default", "dev"])
def test_transfers_stay_whole_and_integers_hold_blocks(options):
    result = run_suite("bystanders.py", python_options=options)
    result.assert_clean()
    assert "4 passed" in result.stdout


def files_of_allocations(result):
    frames = [frame for finding in result.errors for frame in finding["stacks"]["alloc"]]
    return {Path(frame["file"]).name for frame in frames if frame.get("language") == "python"}


def test_busy_lines_of_fixtures_and_doctests_are_told_from_the_runners():
    result = run_suite("--doctest-modules", "busy_lines.py")
    assert "3 failed" in result.stdout
    assert files_of_allocations(result) >= {"busy_lines.py", "<doctest busy_lines.example[0]>"}
    assert all(any(frame["language"] == "python" for frame in error["stacks"]["free"]) for error in result.errors)


def test_busy_lines_of_an_installed_test_are_too(tmp_path):
    installed = tmp_path / "site-packages" / "test_installed.py"
    installed.parent.mkdir()
    shutil.copy("suite/busy_lines.py", installed)
    result = run_suite(f"{installed}::test_object_of_a_fixture")
    assert "1 failed" in result.stdout
    assert "test_installed.py" in files_of_allocations(result)
