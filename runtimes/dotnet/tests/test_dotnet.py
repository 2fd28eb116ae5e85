""".NET 8 and 10 from conda-forge, with a library of the tests' own."""

import shutil
from pathlib import Path

import pytest

from harness import compile_c, run, seamsan
from harness.declarations import assert_found, assert_unchanged, survey
from harness.dotnet import csharp

PROGRAMS = Path(__file__).parent / "programs"
MAIN, LIBRARY, SURVEY = PROGRAMS / "Faulty.cs", PROGRAMS / "faulty.c", PROGRAMS / "Survey.cs"
each_version = pytest.mark.parametrize("version", ["10", "8"])


def faulty(version="10", *flags):
    return csharp(
        MAIN, *flags, version=version, libraries=[compile_c(LIBRARY, "-shared", "-fPIC", name="libfaulty.so")]
    )


@each_version
@pytest.mark.parametrize(
    ("name", "kind", "flags", "words"),
    [
        ("finalizer", "use-after-free", ["--gc-stress"], "GC.KeepAlive"),
        ("delegate", "use-after-free", ["--gc-stress"], "of the type Faulty.Visitor"),
        ("span", "use-after-free", [], "managed code read"),
        ("marshalled", "use-after-free", [], "C code read"),
        ("callback", "buffer-overflow", [], "one step too far"),
        ("null", "crash", [], "null pointer"),
        ("leak", "leak", [], "Marshal.FreeHGlobal"),
    ],
)
def test_a_bug_has_its_lines_and_its_twin_is_unchanged(version, name, kind, flags, words):
    error = seamsan(*faulty(version), name, "bug", flags=flags, cwd=PROGRAMS).error(kind, MAIN, LIBRARY, mark=name)
    assert words in " ".join([error["message"], *error["help"]])
    result = seamsan(*faulty(version), name, "fixed", flags=flags, cwd=PROGRAMS)
    result.assert_clean(run([*faulty(version), name, "fixed"]).stdout)
    assert result.unwatched == ""


def test_frames_interleave_through_callbacks():
    access = seamsan(*faulty(), "callback", "bug", cwd=PROGRAMS).error("buffer-overflow")["stacks"]["access"]
    assert [frame["language"] for frame in access if frame["own"]] == ["c", "c#", "c", "c#", "c", "c#", "c#"]
    assert [frame["function"] for frame in access if frame["own"]][-2:] == ["Faulty.Callback", "Faulty.Main"]


def test_a_block_that_only_a_dead_object_holds_is_lost():
    error = seamsan(*faulty(), "dropped", "bug", cwd=PROGRAMS).error("leak", MAIN, mark="dropped")
    assert error["count"] >= 90
    seamsan(*faulty(), "dropped", "fixed", cwd=PROGRAMS).assert_clean("100\n")


def test_an_embedded_pdb_gives_lines():
    seamsan(*faulty("10", "-debug:embedded"), "span", "bug", cwd=PROGRAMS).error("use-after-free", MAIN, mark="span")


@pytest.mark.parametrize("damage", [lambda pdb: pdb[:300], lambda pdb: faulty_pdb("8")], ids=["cut", "stale"])
def test_a_wrong_pdb_leaves_the_names_and_gives_no_line(tmp_path, damage):
    host, assembly = faulty()
    copy = shutil.copytree(Path(assembly).parent, tmp_path / "copy")
    (copy / "Main.pdb").write_bytes(damage(faulty_pdb("10")))
    access = seamsan(host, copy / "Main.dll", "span", "bug", cwd=PROGRAMS).error("use-after-free")["stacks"]["access"]
    assert (access[0]["function"], access[0]["line"]) == ("Faulty.Span", None)


def faulty_pdb(version):
    return Path(faulty(version)[1]).with_suffix(".pdb").read_bytes()


def test_the_program_does_not_see_the_profilers_variables():
    seamsan(*faulty(), "environment", "fixed", cwd=PROGRAMS).assert_clean("unset\n")


def test_a_runtime_that_takes_no_profiler_is_named():
    result = seamsan(*faulty(), "span", "fixed", cwd=PROGRAMS, env={"DOTNET_EnableDiagnostics": 0})
    result.assert_clean("0\n")
    assert ".NET has native stacks only" in result.unwatched


MISMATCHES = {
    "argument": ("passes a float", "static extern double to_metres(double fathoms, int places);"),
    "result": ("archive_size() returns", "static extern long archive_size(int years);"),
    "array": ("deepest()", "double[] depths"),
    "out": ("count_stations()", "ref ulong count"),
    "structure": ("fill_in()", "public long taken_at;"),
}


@each_version
def test_each_call_is_compared_by_its_own_declaration(version):
    start = csharp(SURVEY, version=version)
    assert_found(start, SURVEY, MISMATCHES)
    result = assert_unchanged(start, SURVEY, [*MISMATCHES, "others"])
    assert result.report["coverage"]["foreign_functions"]["compared"] == 11


def test_optimised_code_that_does_not_tell_which_declaration_it_calls_is_named():
    start = csharp(SURVEY, tiered=False)
    assert_found(start, SURVEY, {"out": MISMATCHES["out"]})
    result = seamsan(*start, survey(), "fixed", *MISMATCHES, cwd=PROGRAMS)
    result.assert_clean()
    assert "a P/Invoke was not compared" in result.unwatched
