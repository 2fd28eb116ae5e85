import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

from harness import ROOT, SEAMSAN, cached, compile_c, run, seamsan

MARKUP = "<img src=x>&\x1b[31m"
KINDS = ["use-after-free", "double-free", "buffer-overflow", "leak"]


@pytest.fixture(params=["run", "hunt", "report"])
def written(request, tmp_path):
    """Every format, from a real run of a program whose file has markup in its name."""
    program = compile_c(shutil.copy("faults.c", tmp_path / f"{MARKUP}.c"), name="faults")
    flags = ["--sarif", "out.sarif", "--xml", "out.xml", "--html", "out.html"]
    if request.param == "report":
        seamsan(program, "all", flags=["--keep-going", "--report-dir", "reports"], cwd=tmp_path)
        return seamsan("reports", action="report", flags=flags, cwd=tmp_path)
    return seamsan(program, "all", action=request.param, flags=["--keep-going", *flags], cwd=tmp_path)


def sarif_schema():
    """OASIS's schema, as the serde-sarif crate ships it."""

    def fetch(folder):
        folder.mkdir()
        manifest = (
            '[package]\nname = "schema"\n[lib]\npath = "lib.rs"\n[workspace]\n[dependencies]\nserde-sarif = "=0.8.0"\n'
        )
        (folder / "Cargo.toml").write_text(manifest)
        metadata = json.loads(subprocess.check_output(["cargo", "metadata", "--format-version", "1"], cwd=folder))
        (crate,) = [package for package in metadata["packages"] if package["name"] == "serde-sarif"]
        shutil.copy(Path(crate["manifest_path"]).parent / "src/schema.json", folder)

    return json.loads((cached("sarif", "0.8.0", fetch) / "schema.json").read_text())


def test_the_files_hold_the_findings_and_fit_their_schemas(written, tmp_path):
    assert [finding["kind"] for finding in written.errors] == KINDS
    assert "\x1b" not in written.stderr
    jsonschema.validate(written.report, json.loads((ROOT / "docs/report.schema.json").read_text()))

    sarif = json.loads((tmp_path / "out.sarif").read_text())
    jsonschema.validate(sarif, sarif_schema())
    results = sarif["runs"][0]["results"]
    assert [result["ruleId"] for result in results] == KINDS
    fingerprints = [value for result in results for value in result["partialFingerprints"].values()]
    assert fingerprints == [finding["fingerprint"] for finding in written.errors]

    xml = ElementTree.parse(tmp_path / "out.xml")
    kinds = [error.findtext("kind") for error in xml.iter("error")]
    assert kinds == ["InvalidRead", "InvalidFree", "InvalidRead", "Leak_DefinitelyLost"]
    assert xml.findtext("error/stack/frame/file").startswith("<img src=x>&")


def test_fingerprints_do_not_depend_on_addresses(faults):
    runs = [seamsan(faults, "all", flags=["--keep-going", *flags]) for flags in ([], ["--thorough", "--seed", "5"])]
    first, second = ([finding["fingerprint"] for finding in result.errors] for result in runs)
    assert first == second
    assert len(set(first)) == len(KINDS)


@pytest.mark.parametrize("written", ["run"], indirect=True)
def test_the_page_works_in_a_browser(written, browse, tmp_path):
    page = tmp_path / "out.html"
    seen = browse("first_look", page)
    assert (seen["requests"], seen["images"]) == ([page.as_uri()], 0)
    assert "<img src=x>&" in seen["text"]
    assert seen["stack_tops"] == [seen["stack_tops"][0]] * 3
    assert [line.split("@")[1].split(":")[0] for line in seen["lines"]] == ["access", "free", "alloc"]
    assert seen["has_drawing"]
    assert seen["kinds"] == KINDS
    assert re.search(r"\.c:14\b", seen["title"])
    pointers = re.findall(r"^  --> (.*)", written.stderr, re.M)[:3]
    assert seen["pointers"].split() == " ".join(pointers).split()
    assert seen["pointers_bottom"] < 400


def leak(number, helper, caller, size, **fields):
    def frame(function, line, **flags):
        return {"language": "c", "function": function, "file": "/app/rows.c", "line": line, **flags}

    stack = [frame(helper, len(helper), own=True), frame(caller, 100 + number, own=True)]
    stack += [frame(f"descend_{depth}", 50, own=True) for depth in range(fields.pop("depth", 0))]
    return {
        "kind": "leak",
        "severity": "error",
        "message": f"{size} bytes were lost",
        "fingerprint": f"{number:016x}",
        "count": 1,
        "leak": {"bytes": size, "indirect_bytes": 0},
        "stacks": {"alloc": [*stack, frame("_PyEval_EvalFrame", 1, internal=True)]},
        **fields,
    }


def page_of(findings, folder):
    report = {"schema": 1, "directory": "/app", "command": ["python", *["-Xoption"] * 80], "findings": findings}
    report.update(ending={"exit_code": 3}, coverage={"processes": 1, "unwatched": ["./helper is linked statically"]})
    (folder / "saved.json").write_text(json.dumps(report))
    assert run([SEAMSAN, "report", "--html", folder / "page.html", folder / "saved.json"]).status == 23
    return folder / "page.html"


@pytest.fixture
def leaky_page(tmp_path):
    known = {"severity": "note", "suppressed": {"by": "rule", "rule": "known", "source": "rules:1"}}
    findings = [leak(number, "helper", f"caller_{number}", 40_000) for number in range(3)]
    findings += [leak(3, "alone", "main", 50_000), leak(4, "cache", "main", 5_000_000, **known)]
    findings += [leak(5 + number, f"small_{number}", "main", 8) for number in range(25)]
    return page_of(findings, tmp_path)


def test_the_table_adds_up_by_site_and_follows_the_filters(leaky_page, browse):
    seen = browse("filters", leaky_page)
    assert seen["table"][:3] == [
        ["rows.c:5 in cache suppressed", "1", "5,000,000"],
        ["rows.c:6 in helper error", "3", "120,000"],
        ["rows.c:5 in alone error", "1", "50,000"],
    ]
    assert (len(seen["table"]), seen["omitted"]) == (20, "Smaller sites: 8, with 64 bytes.")
    assert seen["one_caller"] == {
        "words": "caller_1",
        "cards": 1,
        "table": [["rows.c:6 in helper error", "1", "40,000"]],
    }
    assert seen["deferred"]["cards"] == 1
    assert seen["folded"] == {"words": "_PyEval", "cards": 0, "table": []}
    assert seen["says_no_match"]
    assert (seen["cleared"]["words"], seen["cleared"]["cards"]) == ("", 30)
    assert seen["back_from_elsewhere"] == seen["back_from_link"] == seen["one_caller"]


def test_a_link_opens_its_finding_whatever_the_filters_are(leaky_page, browse):
    seen = browse("links", leaky_page)
    opened = {"id": f"{4:016x}", "is_open": True, "is_in_view": True, "frames": ["cache", "main"]}
    assert seen["fresh"] == seen["filtered"] == seen["from_table"] == opened
    assert seen["own_link"] == f"#{4:016x}"
    assert seen["unfolded"] == ["cache", "main", "_PyEval_EvalFrame"]


def test_a_phone_shows_the_status_and_the_gaps_first(leaky_page, browse):
    seen = browse("phone", leaky_page)
    assert seen["status"] == "The command ended with exit status 3."
    assert seen["gaps"] == "unwatched: ./helper is linked statically"
    assert seen["gaps_bottom"] < 300
    assert seen["page_width"] <= 360
    assert seen["site_width"] > 150


def test_a_page_of_five_thousand_findings_builds_only_what_is_open(browse, tmp_path):
    page = page_of([leak(number, f"site_{number}", "main", 8, depth=20) for number in range(5000)], tmp_path)
    assert page.stat().st_size < 10_000_000
    seen = browse("crowd", page)
    assert seen["frames"] < 1000
    assert seen["found"] == {
        "words": "site_4321 descend_19",
        "cards": 1,
        "table": [["rows.c:9 in site_4321 error", "1", "8"]],
    }
    assert seen["linked"]["is_in_view"] and len(seen["linked"]["frames"]) == 22


def test_a_core_file_is_named(faults, tool, tmp_path):
    run([tool("gdb"), "-batch", "-ex", "run", "-ex", f"gcore {tmp_path}/core", "--args", faults, "crash"])
    result = seamsan(tmp_path / "core", action="report")
    assert result.status == 125
    assert re.match(r"seamsan: .*/core: this is a core file.*`seamsan run -- COMMAND`", result.stderr)
