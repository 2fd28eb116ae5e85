"""Declarations in koffi, against the functions that they call."""

import os
from pathlib import Path

import pytest

from harness import cached, conda
from harness.declarations import assert_found, assert_unchanged
from harness.toolchains import install

SOURCE = Path(__file__).parent / "programs/with_koffi.js"
EXPECTED = {
    "argument": ("koffi passes a float", "func('double to_metres(double fathoms, int32_t places)')"),
    "result": ("cut 16,106,127,360 to 32 bits", "int64_t archive_size("),
    "field": ("the field `taken_at` is a 64-bit integer", "taken_at: 'int64_t',"),
}


@pytest.mark.parametrize("version", ["2.10.1", "3.5.0"])
def test_each_wrong_declaration_has_its_line_and_its_cure(version):
    tools = conda("nodejs=24") / "bin"
    npm = ["env", f"PATH={tools}:{os.environ['PATH']}", "npm", "install", "--ignore-scripts", "--prefix"]
    packages = cached("npm", version, lambda folder: install(*npm, folder, f"koffi@{version}"))
    start, env = [tools / "node", SOURCE], {"KOFFI": packages / "node_modules/koffi"}
    assert_found(start, SOURCE, EXPECTED, env=env)
    assert_unchanged(start, SOURCE, EXPECTED, env=env)
