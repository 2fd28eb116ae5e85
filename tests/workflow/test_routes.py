"""One faulty line is one error, however it is reached, and what users have stored keeps its meaning."""

import json

import pytest

from harness import compile_c, python, seamsan

KNOWN = ["first", "second", "busy"]


@pytest.fixture
def reach(programs, monkeypatch):
    monkeypatch.chdir(programs / "routes")
    library = compile_c(programs / "routes/rows.c", "-shared", "-fPIC", name="librows.so")

    def run(*functions, flags=()):
        return seamsan(python("3.12"), "main.py", library, *functions, flags=["--keep-going", *flags])

    return run


def callers(result):
    return {
        error["kind"]: sorted(frame["function"] for frame in error["routes"].values() if frame)
        for error in result.errors
    }


def test_a_line_that_three_callers_reach_is_one_error_that_lists_them(reach):
    result = reach("first", "second", "third")
    assert [(error["kind"], error["count"]) for error in result.errors] == [("buffer-overflow", 3), ("leak", 3)]
    assert callers(result)["buffer-overflow"] == callers(result)["leak"] == ["first", "second", "third"]
    assert "overflow at rows.c:9 was reached from 3 lines: main.py:19, main.py:24, main.py:29" in result.stderr


def test_a_released_baseline_excuses_what_it_did_and_no_other_caller(reach):
    flags = ["--baseline", "released.json"]
    known = reach(*KNOWN, flags=flags)
    known.assert_clean()
    assert {note["kind"] for note in known.notes if note["suppressed"]} == {"buffer-overflow", "leak"}
    assert callers(reach(*KNOWN, "third", flags=flags)) == {"buffer-overflow": ["third"], "leak": ["third"]}


def test_a_released_baseline_with_a_short_stack_excuses_the_whole_one(reach):
    with open("released.json") as file:
        short = next(it for it in json.load(file)["findings"] if it["stacks"]["alloc"][0]["function"] == "make")
    assert not any(frame["own"] and frame["language"] == "python" for frame in short["stacks"]["alloc"])
    result = reach("busy", flags=["--thorough", "--baseline", "released.json"])
    result.assert_clean()
    whole = next(note for note in result.notes if note["suppressed"])
    assert "busy" in [frame["function"] for frame in whole["stacks"]["alloc"]]


@pytest.mark.parametrize(("functions", "status"), [(KNOWN, 0), ([*KNOWN, "third"], 23)])
def test_a_released_baseline_judges_a_saved_report_alike(reach, tmp_path, functions, status):
    reach(*functions, flags=["--report-dir", tmp_path])
    assert seamsan(tmp_path, action="report", flags=["--baseline", "released.json"]).status == status


def test_a_new_baseline_excuses_the_line_for_every_caller(reach, tmp_path):
    reach("first", flags=["--report-dir", tmp_path])
    reach("second", "third", flags=["--baseline", *tmp_path.iterdir()]).assert_clean()


def test_a_rule_for_one_caller_leaves_the_others(reach, tmp_path):
    (tmp_path / "rules").write_text("suppress any: known\n  any: first in main.py\n")
    result = reach("first", "second", flags=["--suppressions", tmp_path / "rules"])
    assert callers(result) == {"buffer-overflow": ["second"], "leak": ["second"]}


def test_a_released_report_opens_whole(reach, tmp_path):
    with open("released.json") as file:
        stored = json.load(file)
    outputs = [part for name in ("sarif", "xml", "html") for part in (f"--{name}", tmp_path / name)]
    opened = seamsan("released.json", action="report", flags=outputs)
    assert opened.status == 23
    assert {it["fingerprint"] for it in stored["findings"]} == {
        fingerprint for it in opened.errors for fingerprint in it.get("routes") or [it["fingerprint"]]
    }
    assert sum(it["count"] for it in opened.errors) == sum(it["count"] for it in stored["findings"])
    assert stored["coverage"].items() <= opened.report["coverage"].items()
    assert all("rows.c" in (tmp_path / name).read_text() for name in ("sarif", "xml", "html"))


def test_released_settings_and_suppressions_keep_their_meaning(reach):
    flags = ["--config", "released.toml"]
    excused = reach("first", flags=flags)
    excused.assert_clean()
    assert {note["kind"] for note in excused.notes if note["suppressed"]} == {"buffer-overflow", "leak"}
    result = reach("first", "second", flags=flags)
    assert callers(result) == {"buffer-overflow": ["second"]}
    assert result.report["coverage"]["guard_method"] == "mprotect"
    assert "suppress buffer-overflow" in result.stderr
    assert "released.supp:8" in result.stderr
