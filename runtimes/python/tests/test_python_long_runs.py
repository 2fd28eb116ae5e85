"""Bugs that come late, behind a library's wrappers."""

import shutil
from pathlib import Path

import pytest

from harness import python, seamsan

PROGRAMS = Path(__file__).parent / "programs"
SCRIPT = PROGRAMS / "late.py"
versions = pytest.mark.parametrize("version", ["3.8", "3.11", "3.14"])


@pytest.fixture
def late(tmp_path):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    shutil.copy(PROGRAMS / "wrappers.py", packages)

    def late(version, name, variant, options=(), flags=()):
        return seamsan(python(version), *options, SCRIPT, packages, name, variant, cwd=PROGRAMS, flags=flags)

    return late


@versions
@pytest.mark.parametrize("name", ["returning", "wrapped", "pooled"])
def test_a_late_use_after_free_has_the_users_lines(late, version, name):
    finding = late(version, name, "bug").error("use-after-free", SCRIPT, mark=name)
    assert finding["block"]["guarded"] == (name != "pooled")
    late(version, name, "fixed").assert_clean("done\n")


@versions
def test_lost_objects_are_counted_by_the_users_line(late, version):
    counts = sorted(error["count"] for error in late(version, "leaks", "bug").errors)
    # A stale word may hide a few blocks.
    assert counts == pytest.approx([299, 599, 899], rel=0.03)


@pytest.mark.parametrize("version", ["3.8", "3.12"])
def test_deeply_nested_subclasses_are_released(late, version):
    late(version, "nested", "fixed").assert_clean("done\n")


@pytest.mark.parametrize("options", [[], ["-X", "dev"]], ids=["default", "dev"])
def test_tracemalloc_changes_nothing(late, options):
    late("3.12", "traced", "fixed", options).assert_clean("done\n")


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_the_interpreter_runs_under_the_least_alignment(late, version):
    late(version, "leaks", "fixed", flags=["--align", "1"]).assert_clean("done\n")
