import re

import pytest

from harness import compile_c, run, seamsan

VALGRIND_LEAK = (
    "{\n  known\n  Memcheck:Leak\n  match-leak-kinds: definite\n  fun:malloc\n  fun:lose\n  ...\n  fun:main\n}\n"
)


@pytest.mark.parametrize(
    ("mode", "rule", "stdout"),
    [
        ("stale", "\ufeffsuppress use-after-free: known\r\n\r\n\taccess:  stale_read in faults.c\r\n", "total 42\n"),
        ("stale", "{\n  known\n  Memcheck:Addr8\n  fun:stale_read\n  fun:main\n}\n", "total 42\n"),
        ("double", "{\n  known\n  Memcheck:Free\n  fun:free\n  fun:double_free\n}\n", "freed twice\n"),
        ("leak", VALGRIND_LEAK, ""),
        ("leak", "leak:^lose$\n", ""),
    ],
)
def test_a_suppressed_fault_is_survived(faults, tmp_path, mode, rule, stdout):
    (tmp_path / "rules").write_bytes(rule.encode())
    for action in ["run", "hunt"]:
        result = seamsan(faults, mode, action=action, flags=["--suppressions", tmp_path / "rules"])
        result.assert_clean(stdout)
        assert "1 finding suppressed" in result.stderr


def test_printed_rules_suppress_their_findings_and_unused_ones_are_listed(faults, tmp_path):
    first = seamsan(faults, "all", flags=["--keep-going", "--print-suppressions"])
    rules = re.findall(r"^suppress .*\n(?:  .*\n)+", first.stderr, re.M)
    assert len(rules) == len(first.errors) == 4
    (tmp_path / "rules").write_text("".join(rules))
    flags = ["--suppressions", tmp_path / "rules", "--list-unused-suppressions"]
    result = seamsan(faults, "all", flags=flags)
    result.assert_clean(first.stdout)
    assert "unused" not in result.stderr
    assert seamsan(faults, "stale", flags=flags).stderr.count("unused suppression") == 3


def test_a_wrong_rule_stops_the_run_before_it_starts(faults, tmp_path):
    (tmp_path / "rules").write_text("\nsuppress use-after-freedom: known\n  access: main\n")
    result = seamsan(faults, "status", "0", flags=["--suppressions", tmp_path / "rules"])
    assert (result.status, result.stdout) == (125, "")
    assert f"{tmp_path}/rules:2: " in result.stderr


def test_a_baseline_fails_only_on_new_findings(faults, tmp_path):
    seamsan(faults, "stale", flags=["--report-dir", tmp_path])
    flags = ["--baseline", *tmp_path.iterdir()]
    seamsan(faults, "stale", flags=flags).assert_clean("total 42\n")
    seamsan(faults, "all", flags=flags).error("double-free", "faults.c", mark="double")


@pytest.fixture
def foreign(programs):
    return compile_c(programs / "foreign.cpp")


def own_function(finding):
    stack = finding["stacks"]["access"] or finding["stacks"]["alloc"]
    return next(frame["function"] for frame in stack if frame["own"])


def test_each_rule_that_valgrind_generates_hides_its_own_finding(foreign, tool, tmp_path):
    checked = run([tool("valgrind"), "--quiet", "--leak-check=full", "--gen-suppressions=all", foreign, "all"])
    rules = set(re.findall(r"^\{\n.*?^\}\n", checked.stderr, re.M | re.S))
    found = seamsan(foreign, "all", flags=["--keep-going", "--report-dir", tmp_path / "saved"])
    assert len(rules) >= len(found.errors) == 15
    for rule in rules:
        (tmp_path / "rule").write_text(rule)
        result = seamsan(tmp_path / "saved", action="report", flags=["--suppressions", tmp_path / "rule"])
        hidden = [own_function(note) for note in result.notes if note["suppressed"]]
        assert hidden == re.findall(r"fun:(\w+)\n *fun:main", rule), rule
    (tmp_path / "rules").write_text("".join(rules))
    seamsan(foreign, "all", flags=["--suppressions", tmp_path / "rules"]).assert_clean("done\n")


@pytest.mark.parametrize("name", ["operator new", "operator new[]", "calloc", "strdup", "lose_cells"])
def test_a_rule_hides_the_leaks_that_it_hides_from_leak_sanitizer(foreign, programs, tmp_path, name):
    (tmp_path / "rule").write_text(f"leak:{name}\n")
    sanitized = compile_c(programs / "foreign.cpp", "-fsanitize=leak")
    theirs = run([sanitized, "leaks"], env={"LSAN_OPTIONS": f"suppressions={tmp_path}/rule:fast_unwind_on_malloc=0"})
    if "LeakSanitizer has encountered a fatal error" in theirs.stderr:
        pytest.skip("LeakSanitizer may not use ptrace here")
    ours = seamsan(foreign, "leaks", flags=["--suppressions", tmp_path / "rule"])
    left = {own_function(error) for error in ours.errors}
    assert left == set(re.findall(r" in (lose_\w+)", theirs.stderr))
    assert 0 < len(left) < 6
