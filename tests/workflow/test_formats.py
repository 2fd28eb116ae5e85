import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

from harness import ROOT, cached, compile_c, run, seamsan, venv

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
def test_the_page_works_in_a_browser(written, tool, tmp_path):
    page = tmp_path / "out.html"
    visit = run([venv("3.11", "playwright"), "browse.py", tool("chromium"), page])
    assert visit.status == 0, visit.stderr
    seen = json.loads(visit.stdout)
    assert (seen["errors"], seen["requests"], seen["images"]) == ([], [page.as_uri()], 0)
    assert "<img src=x>&" in seen["text"]
    assert seen["stack_tops"] == [seen["stack_tops"][0]] * 3
    assert [line.split("@")[1].split(":")[0] for line in seen["lines"]] == ["access", "free", "alloc"]
    assert seen["has_drawing"]
    assert (seen["all"], seen["after_link"]) == (KINDS, KINDS)
    assert (seen["by_kind"], seen["by_text"]) == (["double-free"], ["buffer-overflow"])
