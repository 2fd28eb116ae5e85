"""A baseline that an earlier version wrote excuses what it did. test_routes.py has those that list no routes."""

import pytest

from harness import compile_c, python, seamsan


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
