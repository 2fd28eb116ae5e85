import re

import pytest

from harness import seamsan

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
