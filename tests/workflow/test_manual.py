"""The manual's programs give the reports that it shows, its cures work, and its links lead somewhere."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import ROOT, SEAMSAN, run

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
SECTIONS = dict(section.split("\n", 1) for section in (DOCS / "findings.md").read_text().split("\n## ")[1:])
LESSONS = {**SECTIONS, "tutorial": (DOCS / "tutorial.md").read_text()}

# What differs between runs, compilers or versions of Python. A line's number follows a colon, and stays.
VARYING = {
    r"the main thread|thread \d+": "a thread",
    r"(read|wrote) it,": "used it,",
    r"(one of the two updates can be lost\. )?[Gg]uard it": "guard it",
    r"(?<![\w:])\d[\d,.]*( [kMG]B| bytes?)?": "N",
    r" +": " ",
}


def block(language, lesson):
    [text] = re.findall(rf"^```{language}\n(.*?)^```", lesson, re.S | re.M)
    return text


def listings(lesson):
    """The text of each program that it shows, by the file's name."""
    return dict(re.findall(r"\(examples/([\w.]+)\):\n\n```\w+\n(.*?)^```", lesson, re.S | re.M))


def head_of(report):
    """The first finding, up to its stacks."""
    head = report[report.index("error[") :].split("\n\n")[0]
    for pattern, replacement in VARYING.items():
        head = re.sub(pattern, replacement, head)
    return head.splitlines()


def cure(lesson, folder):
    lines = block("diff", lesson).splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line.startswith(sign)) for sign in "-+")
    [(name, text)] = [(name, text) for name, text in listings(lesson).items() if old in text]
    (folder / name).write_text(text.replace(old, new))


@pytest.mark.parametrize("name", LESSONS)
def test_a_program_gives_its_report_and_is_clean_once_cured(name, tmp_path):
    lesson, folder = LESSONS[name], shutil.copytree(DOCS / "examples", tmp_path / "examples")
    assert listings(lesson) == {file: (folder / file).read_text() for file in listings(lesson)}
    path = os.pathsep.join([str(SEAMSAN.parent), str(Path(sys.executable).parent), os.environ["PATH"]])

    def follow():
        return run(["sh", "-ec", block("sh", lesson)], cwd=folder, env={"PATH": path})

    faulty = follow()
    assert faulty.status == 23, faulty.stderr
    assert head_of(faulty.stderr) == head_of(block("text", lesson))
    cure(lesson, folder)
    cured = follow()
    assert cured.status == 0, cured.stderr


def test_the_readmes_example_gives_its_report():
    result = run([SEAMSAN, "run", "--", sys.executable, "examples/dangling_pointer.py"], cwd=ROOT)
    assert head_of(result.stderr) == head_of(block("text", (ROOT / "README.md").read_text()))


def test_every_kind_has_a_section():
    model = (ROOT / "crates/report/src/model.rs").read_text()
    variants = re.findall(r"^    (\w+),$", re.search(r"pub enum Kind \{.*?\}", model, re.S)[0], re.M)
    assert set(SECTIONS) == {re.sub(r"\B[A-Z]", r"-\g<0>", variant).lower() for variant in variants}
    assert all(f"error[{kind}]" in section for kind, section in SECTIONS.items())


def test_every_example_is_shown():
    shown = {name for lesson in LESSONS.values() for name in listings(lesson)}
    assert shown == {path.name for path in (DOCS / "examples").iterdir() if path.is_file()}


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def links_of(page):
    """Each as a file and an anchor, which may be empty."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in links]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def is_broken(file, anchor):
        return not file.exists() or anchor and anchor not in anchors_of(file)

    assert [link for link in links_of(page) if is_broken(*link)] == []


def test_the_readme_leads_to_every_page():
    assert set(DOCS.glob("*.md")) <= {file for file, _ in links_of(ROOT / "README.md")}
