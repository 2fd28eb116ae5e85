"""`seamsan report --issue`: a finding as a report to another project."""

import json

import pytest

from harness import ROOT, SEAMSAN, compile_c, run, seamsan


@pytest.fixture
def saved(tmp_path):
    """The report of a crash in a stripped program, whose command has Markdown in it."""
    program = compile_c(ROOT / "tests/core/programs/last_words.cpp", "-s", "-Wl,--build-id=0x5ea5a2")
    report = seamsan(program, "threads", "```<b>", flags=["--thorough"]).report
    (tmp_path / "report.json").write_text(json.dumps(report))
    return tmp_path / "report.json", report["findings"][0]["fingerprint"]


def test_it_has_the_command_versions_and_build_ids_and_no_guessed_name(saved):
    path, fingerprint = saved
    result = run([SEAMSAN, "report", "--issue", fingerprint[:6], path])
    assert result.status == 0 and result.stdout.startswith("## crash: ")
    assert "````\nseamsan run --thorough -- " in result.stdout
    assert "(build id 5ea5a2)" in result.stdout and "near" not in result.stdout
    assert "| libc.so.6 | libc6 " in result.stdout


def test_an_unknown_fingerprint_gets_the_known_ones(saved):
    path, fingerprint = saved
    result = run([SEAMSAN, "report", "--issue", "xyz", path])
    assert (result.status, result.stdout) == (125, "") and fingerprint in result.stderr
