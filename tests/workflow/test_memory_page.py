"""The page's charts and flame graphs, in a browser."""

import json
import re

import pytest

from harness import compile_c, python, seamsan


@pytest.fixture
def holdings():
    return compile_c("holdings.c")


def test_growth_after_a_larger_load_has_its_curve_its_graph_and_its_link(browse, tmp_path):
    result = seamsan(python("3.12"), "phases.py", flags=["--growth", "--html", tmp_path / "page.html"])
    finding = result.error("growth", "phases.py")
    seen = browse("growth", tmp_path / "page.html")
    assert seen["curves_end"] == pytest.approx(seen["axis_end"], abs=4) and seen["axis_end"] > 1200
    assert re.match(r"error\[growth\] up to \d+ MB from phases.py:16 in answer .*`results`", seen["legend"][0])
    assert re.match(r"up to \d+ MB from phases.py:7 ", seen["legend"][1])
    growth, peak = seen["moments"]
    assert re.fullmatch(r"What was held at [\d.]+ m?s, the growth's peak: 2\d MB", growth)
    assert re.fullmatch(r"What was held at [\d.]+ m?s, the process's peak: [56]\d MB", peak)
    assert seen["linked"] == finding["fingerprint"]

    assert re.match(r"error\[growth\] answer phases.py:16 \d+ MB", seen["read_by_keyboard"])
    assert any(re.match(r"\.\.\. \d+ frames", frame) for frame in seen["frames"])
    assert (seen["phone_width"], seen["cut_on_phone"]) == (360, [])


def test_html_alone_draws_every_large_line_and_explains_the_resident_memory(holdings, browse, tmp_path):
    seamsan(holdings, flags=["--html", tmp_path / "page.html"]).assert_clean()
    seen = browse("memory", tmp_path / "page.html")
    lines = [f"holdings.c:{number}" for number in range(8, 15)]
    assert sorted(re.findall(r"holdings.c:\d+", " ".join(seen["legend"]))) == sorted(lines)
    assert sorted(re.findall(r"main (holdings.c:\d+) (?:19|20) MB", "\n".join(seen["frames"]))) == sorted(lines)
    assert not any("smaller sites" in frame for frame in seen["frames"])
    assert "resident, since the rest was never written" in seen["totals"]


def test_a_line_that_keeps_losing_memory_leads_the_table_of_leaks(holdings, browse, tmp_path):
    result = seamsan(holdings, "loses", flags=["--growth", "--html", tmp_path / "page.html"])
    assert sorted(error["kind"] for error in result.errors) == ["growth", "leak"]
    large, small = browse("listing", tmp_path / "page.html")["table"]
    blocks = int(large[1].replace(",", ""))
    assert large == ["holdings.c:18 in main error", f"{blocks:,}", f"{blocks * 20_000:,}"] and 1995 <= blocks <= 2000
    assert small == ["holdings.c:17 in main error", "1", "128"]


def test_each_rank_has_its_chart_and_those_beyond_the_limit_are_counted(holdings, browse, tmp_path):
    report = seamsan(holdings, flags=["--html", tmp_path / "page.html"]).report
    (tmp_path / "ranks").mkdir()
    for rank in range(70):
        (tmp_path / f"ranks/{rank:02}.json").write_text(json.dumps({**report, "host": "<b>node", "rank": rank}))
    seamsan(tmp_path / "ranks", action="report", flags=["--html", tmp_path / "page.html"])
    seen = browse("memory", tmp_path / "page.html")
    assert [name.split(") ")[1] for name in seen["processes"]] == [f"on <b>node, rank {rank}" for rank in range(64)]
    assert seen["last_has_chart"] and seen["undrawn"][0].startswith("64 of 70 processes drawn")
