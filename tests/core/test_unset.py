"""Memory that was never set, and calls that break their function's contract."""

from pathlib import Path

import pytest

from harness import compile_c, seamsan

SOURCE = Path(__file__).parent / "programs/unset.c"
SEARCHES = (
    "memcmp bcmp memchr strnlen strcmp strncmp strcasecmp strncasecmp strspn strcspn strchr strpbrk strstr strchrnul"
)


@pytest.fixture
def program():
    return compile_c(SOURCE)


@pytest.mark.parametrize("flags", [[], ["--keep-going"]], ids=" ".join)
@pytest.mark.parametrize("rounds", ["1", "50000"])
def test_an_unset_pointer_names_its_block(rounds, flags, program):
    result = seamsan(program, "followed", "bug", rounds, flags=flags)
    finding = result.error("uninitialised-read", SOURCE, mark="followed")
    assert finding["message"] == "C code followed a pointer that was never set, from a heap block of 24 bytes"
    seamsan(program, "followed", "fixed", rounds, flags=flags).assert_clean("done\n")


def test_new_blocks_hold_nans_and_zeroed_ones_do_not(program):
    seamsan(program, "contents").assert_clean("done\n")


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("freed", "uninitialised-read", "C code freed a pointer that was never set"),
        ("overlap", "invalid-call", "memcpy() was given a source and a destination that overlap by 4 bytes"),
        ("string_overlap", "invalid-call", "strcpy() was given a source and a destination that overlap"),
        ("empty", "buffer-overflow", "C code wrote 1 byte just past the end of a heap block of 0 bytes"),
        ("wrong_size", "mismatched-free", "free was given a size of 16 bytes for a heap block of 24 bytes"),
    ],
)
def test_a_bug_is_found_and_its_twin_is_silent(name, kind, message, program):
    assert seamsan(program, name, "bug").error(kind, SOURCE, mark=name)["message"].startswith(message)
    seamsan(program, name, "fixed").assert_clean("done\n")


@pytest.mark.parametrize("function", SEARCHES.split())
def test_only_the_bytes_that_a_search_needs_count(function, program):
    finding = seamsan(program, "search", "bug", function).error("buffer-overflow")
    assert finding["message"].startswith(f"{function}() read")
    seamsan(program, "search", "fixed", function).assert_clean("done\n")


@pytest.mark.parametrize("name", ["size", "alignment"])
def test_delete_must_be_told_the_truth(name, programs):
    program = compile_c(programs / "sized.cpp", "-O0")
    assert name in seamsan(program, name, "bug").error("mismatched-free", programs / "sized.cpp", mark=name)["message"]
    seamsan(program, name, "fixed").assert_clean()


def test_a_negative_size_is_a_note(program):
    result = seamsan(program, "negative")
    result.assert_clean("done\n")
    assert [note["message"] for note in result.notes] == ["malloc was asked for a size of -24"]


@pytest.mark.parametrize("protector", ["-fstack-protector-all", "-fno-stack-protector"])
def test_a_smashed_stack_names_its_function(protector):
    finding = seamsan(compile_c(SOURCE, protector), "smashed", "bug", flags=["--instrument", "none"]).error("crash")
    assert "overwritten in the frame of copy_name" in finding["message"]


@pytest.mark.parametrize(("name", "what"), [("decides", "output"), ("positive", "exit status")])
def test_a_hunt_finds_the_block_the_byte_and_the_read(name, what, program):
    finding = seamsan(program, name, "bug", action="hunt").error("uninitialised-read", SOURCE, mark=name)
    assert finding["message"].startswith(f"the program's {what} depends on the byte at offset 8 of a heap block")
    result = seamsan(program, name, "fixed", action="hunt")
    result.assert_clean()
    assert result.unwatched == ""


def test_a_fill_shows_each_outcome(program):
    runs = [seamsan(program, "positive", "bug", flags=["--fill", fill]) for fill in ("zeros", "ones")]
    assert [result.status for result in runs] == [0, 3]


@pytest.mark.parametrize(
    ("name", "rule"), [("freed", "Value8\nfun:freed"), ("freed", "Cond\nfun:freed"), ("overlap", "Overlap\nfun:memcpy")]
)
def test_valgrinds_rules_apply(name, rule, program, tmp_path):
    (tmp_path / "rules").write_text(f"{{\nknown\nMemcheck:{rule}\n}}\n")
    result = seamsan(program, name, "bug", flags=["--suppressions", tmp_path / "rules"])
    result.assert_clean("done\n")
    assert [note["suppressed"]["rule"] for note in result.notes] == ["known"]


@pytest.mark.parametrize("name", ["compared", "varying"])
def test_a_hunt_finds_what_every_constant_fill_hides(name, program):
    seamsan(program, name, "bug", action="hunt").error("uninitialised-read", SOURCE, mark=name)
    seamsan(program, name, "fixed", action="hunt").assert_clean()
