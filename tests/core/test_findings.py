"""Each kind of finding: a buggy program with marked lines, its silent twin, and a snapshot of the text."""

import json
import os
import re
from pathlib import Path

import jsonschema
import pytest

from harness import ROOT, compile_c, seamsan

BUGS = {
    "read_after_free": ("use-after-free", "C code read 4 bytes of a heap block that was already freed"),
    "large_read_after_free": ("use-after-free", "C code read 1 byte of a heap block that was already freed"),
    "overflow": ("buffer-overflow", "C code wrote 8 bytes just past the end of a heap block of 32 bytes"),
    "padding": ("buffer-overflow", "something wrote past the end of a heap block of 5 bytes, at offset 5"),
    "underflow": ("buffer-underflow", "something wrote before the start of a heap block of 40 bytes"),
    "double_free": ("double-free", "free was given a heap block that was already freed"),
    "interior_free": ("invalid-free", "free was given an address 2 bytes inside a heap block of 9 bytes"),
    "stack_free": ("invalid-free", "free was given an address that is not in the heap"),
    "leak": ("leak", "a heap block was lost 3 times, 144 bytes in all, with 300 bytes more behind that"),
    "leak_in_thread": ("leak", "a heap block of 77 bytes was never freed"),
    "null_field": ("crash", "C code read 8 bytes through a null pointer, at offset 16 (SIGSEGV)"),
    "null_call": ("crash", "C code jumped through a null pointer"),
    "unmapped": ("crash", "in a range of 65,536 bytes that was since unmapped"),
    "recursion": ("crash", "ran past the end of its stack"),
    "aborts": ("crash", "the program aborted (SIGABRT)"),
    "divides": ("crash", "divided an integer by zero"),
    "read_only": ("crash", "in read-only memory"),
    "busy_copy": ("buffer-overflow", "memcpy() wrote 41 bytes from offset 0 of a heap block of only 40 bytes"),
    "busy_string": ("buffer-overflow", "strcpy() wrote 7 bytes"),
    "busy_write_after_free": ("use-after-free", "something wrote to a heap block after it was freed"),
    "busy_stale_link": ("use-after-free", "followed a pointer that it had read from freed memory"),
    "vector_write": ("use-after-free", "writev() read 16 bytes"),
    "short_read_buffer": ("buffer-overflow", "read() wrote 200 bytes"),
    "four_threads": ("use-after-free", "C code read 4 bytes"),
    "own_handler": ("use-after-free", "C code read 4 bytes"),
    "no_descriptors": ("use-after-free", "C code read 4 bytes"),
    "array_to_delete": ("mismatched-free", "delete was given a heap block that came from new[]"),
    "new_to_free": ("mismatched-free", "free was given a heap block that came from new"),
    "element_to_delete": ("invalid-free", "delete was given an address 8 bytes inside"),
}
# Instrumented code is stopped sooner than these messages say.
LATE = {"padding", "underflow", "busy_write_after_free", "busy_stale_link"}
AS_A_LIBRARY = ["--instrument", "none"]
IN_CXX = {"array_to_delete", "new_to_free", "element_to_delete"}
SNAPSHOTS = ["read_after_free", "overflow", "underflow", "double_free", "element_to_delete", "array_to_delete"]
SNAPSHOTS += ["leak", "unmapped"]


def source_of(name, programs):
    return programs / ("bugs.cpp" if name in IN_CXX else "bugs.c")


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_is_found_at_its_lines_and_its_twin_is_silent(name, method, programs):
    source, (kind, message) = source_of(name, programs), BUGS[name]
    result = seamsan(compile_c(source), name, "bug", flags=[*method, *(AS_A_LIBRARY if name in LATE else [])])
    finding = result.error(kind, source, mark=name)
    assert message in finding["message"]
    assert not (name.startswith("busy") and finding["block"]["guarded"])
    jsonschema.validate(result.report, json.loads((ROOT / "docs/report.schema.json").read_text()))
    seamsan(compile_c(source), name, "fixed", flags=method).assert_clean("done\n")


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_the_text_is_as_recorded(name, programs):
    """Run with SEAMSAN_BLESS=1 to record the text anew."""
    text = seamsan(compile_c(source_of(name, programs)), name, "bug", flags=AS_A_LIBRARY if name in LATE else []).stderr
    # These depend on the C library and on whether it has debug information.
    text = re.sub(r" *\.\.\. \d+ internal frames?.*", "    ...", text)
    text = re.sub(r"1 process[,;] .*", "1 process", text)
    snapshot = Path(__file__).parent / "snapshots" / f"{name}.txt"
    if os.environ.get("SEAMSAN_BLESS"):
        snapshot.write_text(text)
    assert text == snapshot.read_text()


@pytest.mark.parametrize(
    ("name", "flags", "kind"),
    [
        ("padding", "--align 1", "buffer-overflow"),
        ("underflow", "--guard before", "buffer-underflow"),
        ("busy_write_after_free", "--thorough", "use-after-free"),
    ],
)
def test_a_late_findings_advice_and_a_tighter_guard_stop_at_the_write(name, flags, kind, bugs):
    late = seamsan(bugs, name, "bug", flags=AS_A_LIBRARY).error(kind)
    assert "--instrument all" in " ".join(late["help"])
    assert late["stacks"]["access"] == []
    for options in [["--instrument", "all"], [*AS_A_LIBRARY, *flags.split()]]:
        assert seamsan(bugs, name, "bug", flags=options).error(kind)["stacks"]["access"][0]["function"] == name


@pytest.mark.parametrize(("flags", "action"), [([], "kill"), (["--thorough"], "refuse")])
def test_blocks_are_guarded_where_a_seccomp_filter_forbids_batches(flags, action, bugs, programs):
    seamsan(bugs, "filtered", "bug", action, flags=flags).error("use-after-free", programs / "bugs.c", mark="filtered")
    seamsan(bugs, "filtered", "fixed", action, flags=flags).assert_clean("done\n")


def test_a_function_with_a_long_unwind_table_is_unwound(bugs):
    alloc = seamsan(bugs, "long_table", "bug").error("double-free")["stacks"]["alloc"]
    assert [frame["function"] for frame in alloc[:4]] == ["from_eight", "from_long_function", "long_table", "main"]


def test_guards_before_blocks_catch_reads_there(bugs, method, programs):
    result = seamsan(bugs, "read_before", "bug", flags=["--guard", "before", *method])
    assert result.error("buffer-underflow", programs / "bugs.c", mark="read_before")["access"]["offset"] == -2


def test_going_on_reads_the_old_contents_and_counts_repeats(bugs, method):
    result = seamsan(bugs, "survivable", flags=["--keep-going", *method])
    assert (result.status, result.stdout) == (23, "42\ndone\n")
    found = [(error["kind"], error["count"], error["possible_consequence"]) for error in result.errors]
    assert found == [("use-after-free", 1, False), ("double-free", 1_000_000, True)]
