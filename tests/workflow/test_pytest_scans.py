"""The scans between tests change nothing for a correct suite."""

import sys

import pytest

from harness import ROOT, seamsan


@pytest.mark.parametrize("options", [[], ["-X", "dev"]], ids=["default", "dev"])
def test_transfers_stay_whole_and_integers_hold_blocks(options):
    plug_ins = ["-p", "pytest_seamsan", "-p", "no:cacheprovider"]
    command = [
        sys.executable,
        *options,
        "-m",
        "pytest",
        *plug_ins,
        "-c",
        "/dev/null",
        "--confcutdir=.",
        "bystanders.py",
    ]
    result = seamsan(*command, cwd="suite", env={"PYTHONPATH": ROOT / "python"})
    result.assert_clean()
    assert "4 passed" in result.stdout
