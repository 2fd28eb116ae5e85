"""A baseline that an earlier version wrote excuses what it did. test_routes.py has those that list no routes."""

import json
import sys

import pytest

from harness import ROOT, compile_c, python, seamsan


@pytest.mark.parametrize("flags", [[], ["--thorough"]], ids=["default", "thorough"])
def test_a_stored_baseline_with_routes_excuses_its_lines_for_every_caller(programs, flags):
    """with_routes.json has the errors of `first busy`, and is never regenerated."""
    library = compile_c(programs / "routes/rows.c", "-shared", "-fPIC", name="librows.so")
    command = [python("3.12"), "main.py", library, "first", "second", "third", "busy"]
    result = seamsan(*command, flags=[*flags, "--baseline", "with_routes.json"], cwd=programs / "routes")
    result.assert_clean()
    excused = [note for note in result.notes if note["suppressed"]]
    assert {note["kind"] for note in excused} == {"buffer-overflow", "leak"}
    assert all(note["suppressed"]["rule"] == note["fingerprint"] for note in excused)


def test_a_baseline_without_a_librarys_lines_excuses_the_finding_that_has_them(programs, tmp_path):
    plug_ins = ["-p", "pytest_seamsan", "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "pytest", *plug_ins, "-c", "/dev/null", "--confcutdir=.", "reader.py"]
    how = {"cwd": programs / "worker", "env": {"PYTHONPATH": f"{ROOT}/python:site-packages"}}
    result = seamsan(*command, **how)
    finding = result.error("use-after-free")
    assert any(frame["file"].endswith("producer.py") for frame in finding["stacks"]["alloc"] if frame.get("file"))

    # The native frames differ from one build of Python to the next, so the old form is made from the new.
    for name in ["alloc", "free"]:
        finding["stacks"][name] = [frame for frame in finding["stacks"][name] if frame["language"] != "python"]
    finding.update(fingerprint="0" * 16, routes={"0" * 16: next(iter(finding["routes"].values()))})
    (tmp_path / "baseline.json").write_text(json.dumps(result.report))
    seamsan(*command, flags=["--baseline", tmp_path / "baseline.json"], **how).assert_clean()
