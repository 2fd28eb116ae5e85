"""Other libraries that wrap, replace or ask for the functions that seamsan does."""

import shutil

import pytest

from harness import compile_c, run, seamsan


@pytest.fixture
def library(programs):
    return lambda source, *flags: compile_c(programs / source, "-shared", "-fPIC", *flags)


@pytest.fixture
def host(programs):
    return lambda *libraries: compile_c(programs / "neighbours.c", "-Wl,--no-as-needed", *libraries, "-ldl")


def assert_works_and_is_watched(command, programs, **options):
    assert run(command, **options).stdout == "done\n"
    seamsan(*command, **options).assert_clean("done\n")
    seamsan(*command, "bug", **options).error("use-after-free", programs / "neighbours.c", mark="use")


@pytest.mark.parametrize("lookup", ["-DAT_FIRST_CALL", "-DIN_CONSTRUCTOR"])
def test_a_wrapper_sees_the_programs_calls_and_no_others(lookup, host, library, programs):
    wrappers = library("interposer.c", lookup)
    assert_works_and_is_watched([host(wrappers), "wrapped"], programs)


@pytest.mark.parametrize("first", ["with_getenv", "with_memset", "with_open", "with_malloc"])
def test_an_ifunc_resolver_calls_hooks(first, host, library, programs):
    assert_works_and_is_watched([host(library("resolver.c", f"-DFIRST={first}", "-Wl,-z,now")), "resolved"], programs)


@pytest.mark.parametrize("name", ["own_operators", "own_operators_bound_lazily", "own_operators_at_start"])
@pytest.mark.parametrize("hashes", ["gnu", "sysv"])
def test_a_library_keeps_its_own_operators(name, hashes, host, library):
    operators = library("operators.cpp", "-DOWN_OPERATORS", f"-Wl,--hash-style={hashes}")
    command = [host(operators) if name.endswith("start") else host(), name, "fixed", operators]
    assert run(command).stdout == "done\n"
    result = seamsan(*command)
    result.assert_clean("done\n")
    assert [note for note in result.notes if note["kind"] != "leak"] == []


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_objects_pass_to_and_from_a_deep_bound_library(level, host, library, tmp_path):
    plain = library("operators.cpp", level)
    deep = shutil.copy(plain, tmp_path)
    result = seamsan(host(), "deep_bound", "fixed", plain, deep)
    result.assert_clean("done\n")
    assert [note for note in result.notes if note["kind"] != "leak"] == []
    seamsan(host(), "deep_bound", "bug", plain, deep).error("mismatched-free")


def test_frames_are_registered_with_the_callers_unwinder(host, library):
    command = [host(), "second_unwinder", "fixed", library("unwinder.c"), library("operators.cpp")]
    assert run(command).stdout == "done\n"
    seamsan(*command).assert_clean("done\n")


def test_a_library_in_a_namespace_of_its_own_is_named(host, library):
    result = seamsan(host(), "namespace", "fixed", library("plugin.c"))
    result.assert_clean("done\n")
    assert result.unwatched.startswith(f"{library('plugin.c')} was not checked: dlmopen")


def test_leaks_that_are_declared_as_for_leak_sanitizer(host, programs):
    seamsan(host(), "declared").assert_clean("done\n")
    seamsan(host(), "declared", "bug").error("leak", programs / "neighbours.c", mark="declared")


def test_rules_that_are_built_in_for_leak_sanitizer(host, programs):
    result = seamsan(host(), "built_in_rules")
    result.assert_clean("done\n")
    assert [note["suppressed"]["by"] for note in result.notes] == ["rule"]
    seamsan(host(), "built_in_rules", "bug").error("leak", programs / "neighbours.c", mark="built_in_rules")


def test_a_program_that_turns_leak_sanitizer_off_is_named(host):
    result = seamsan(host(), "turned_off")
    result.assert_clean("done\n")
    assert "__lsan_is_turned_off" in result.unwatched


def test_mallinfo_counts_live_blocks(host):
    assert run([host(), "meter"]).stdout == "done\n"
    seamsan(host(), "meter").assert_clean("done\n")
