"""Bugs that come after much correct work."""

import pytest

from harness import compile_c, seamsan

AFTER_FREE, OVERFLOW = "use-after-free", "buffer-overflow"
BUGS = {
    "behind_wrappers": AFTER_FREE,
    "seldom": AFTER_FREE,
    "calmed_down": AFTER_FREE,
    "pointer": AFTER_FREE,
    "call": AFTER_FREE,
    "rest": AFTER_FREE,
    "tiny": OVERFLOW,
    "before_first_use": OVERFLOW,
    "before_reuse": "buffer-underflow",
    "far_index": OVERFLOW,
    "far_before": "leak",
}


@pytest.fixture
def source(programs):
    return programs / "busy.c"


def build(source, tmp_path, owner):
    """With the wrappers in an installed library, or in one that may be the user's."""
    library = tmp_path / owner / "libwrappers.so"
    library.parent.mkdir()
    built = compile_c(source.with_name("wrappers.c"), "-shared", "-fPIC", "-g0", "-Wl,-soname,libwrappers.so")
    library.write_bytes(built.read_bytes())
    return ["env", f"LD_LIBRARY_PATH={library.parent}", compile_c(source, built)]


@pytest.fixture
def busy(source, tmp_path):
    return build(source, tmp_path, "site-packages")


@pytest.mark.parametrize("name", BUGS)
def test_a_late_bug_is_found_with_its_lines(busy, source, name, method):
    seamsan(*busy, name, "bug", flags=method).error(BUGS[name], source, mark=name)
    seamsan(*busy, name, "fixed", flags=method).assert_clean()


def test_the_callers_of_own_wrappers_are_told_apart(source, tmp_path):
    seamsan(*build(source, tmp_path, "own"), "behind_wrappers", "bug").error(AFTER_FREE, source, mark="behind_wrappers")


def test_lost_blocks_are_counted_by_the_users_line(busy):
    result = seamsan(*busy, "leaks_by_line", "bug")
    counts = sorted((error["block"]["size"], error["count"]) for error in result.errors)
    assert counts == [(10, 3000), (20, 6000), (30, 9000)]


@pytest.mark.parametrize(("name", "printed"), [("pointer", "5 42\ndone\n"), ("call", "7\ndone\n")])
def test_a_pointer_from_a_freed_pooled_block_is_caught_and_survived(busy, source, name, printed):
    result = seamsan(*busy, name, "bug", flags=["--keep-going"])
    assert not result.error(AFTER_FREE, source, mark=name)["block"]["guarded"]
    assert result.stdout == printed


def test_a_rule_for_a_leak_does_not_weaken_the_other_checks(busy, source, tmp_path):
    rules = tmp_path / "lsan.supp"
    rules.write_text("leak:something_else\n")
    seamsan(*busy, "pointer", "bug", flags=["--suppressions", rules]).error(AFTER_FREE, source, mark="pointer")


@pytest.mark.parametrize("limit", ["bug", "fixed"], ids=["limited addresses", "unlimited"])
def test_memory_that_one_size_has_freed_serves_another(busy, limit):
    seamsan(*busy, "phases", limit).assert_clean("done\n")


def test_a_large_block_inherits_no_advice(busy):
    seamsan(*busy, "advice").assert_clean("done\n")


def test_a_run_is_repeatable_and_the_seed_changes_it(busy):
    first, again, other = (seamsan(*busy, "sample", flags=["--seed", seed]).stdout for seed in "001")
    assert first == again != other
    assert len(first.split()) > 10


def test_the_summary_gives_the_share_of_own_blocks(busy):
    result = seamsan(*busy, "far_index", "fixed")
    coverage = result.report["coverage"]
    assert 1 <= coverage["guarded_own_blocks"] == coverage["own_blocks"] <= coverage["blocks"]
    assert "100% of" in result.stderr
