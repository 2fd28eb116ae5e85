"""Each heap access of an instrumented module is checked, and the program notices nothing else."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import compile_c, processor, seamsan

PROGRAMS = Path(__file__).parent / "programs"
SOURCE = PROGRAMS / "instrumented.c"
BUGS = {
    "padding_read": "buffer-overflow",
    "guarded_padding_read": "buffer-overflow",
    "read_before": "buffer-underflow",
    "guarded_read_far_before": "buffer-underflow",
    "read_far_into_slack": "buffer-overflow",
    "vector_over_the_redzone": "buffer-overflow",
    "second_of_a_pair": "buffer-overflow",
    "repeated_store": "buffer-overflow",
    "deep_read_after_free": "use-after-free",
    "read_after_shrinking": "buffer-overflow",
    "tiny": "use-after-free",
    "write_then_free": "buffer-overflow",
    "after_longjmp": "buffer-overflow",
    "in_a_child": "buffer-overflow",
}
BUILDS = [["-O0"], ["-O1"], ["-O3", "-fno-pie", "-no-pie"], ["-Os", processor.BRANCH_PROTECTION]]


def build(*flags):
    return compile_c(SOURCE, "-rdynamic", "-fexceptions", "-fasynchronous-unwind-tables", *flags, "-ldl")


@pytest.fixture
def program():
    return build("-O1")


def instrumented(result):
    return [Path(it["module"]).name for it in result.report["coverage"]["instrumented"]]


@pytest.mark.parametrize("flags", BUILDS, ids=" ".join)
def test_each_bug_is_caught_at_its_instruction(flags):
    for name, kind in BUGS.items():
        seamsan(build(*flags), name, "bug").error(kind, SOURCE, mark=name)
        seamsan(build(*flags), name, "fixed").assert_clean("done\n")


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_that_is_survived_is_one_error(name, program):
    result = seamsan(program, name, "bug", flags=["--keep-going"])
    result.error(BUGS[name], SOURCE, mark=name)
    assert result.stdout == "done\n"


@pytest.mark.parametrize("flags", BUILDS, ids=" ".join)
@pytest.mark.parametrize(
    "name", ["timer_sees_the_module", "handler_steps_over_a_fault", "cancelled_at_any_instruction"]
)
def test_signals_show_the_modules_own_addresses(name, flags):
    result = seamsan(build(*flags), name)
    result.assert_clean("done\n")
    assert instrumented(result) == ["instrumented"]


def test_a_library_is_instrumented_before_its_constructor_each_time(program):
    source = PROGRAMS / "constructor.c"
    library = compile_c(source, "-shared", "-fPIC", name="libconstructor.so")
    seamsan(program, "reloaded", "bug", library).error("buffer-overflow", source)
    result = seamsan(program, "reloaded", "fixed", library)
    result.assert_clean("done\n")
    assert "; instrumented: instrumented, libconstructor.so\n" in result.stderr


@pytest.mark.parametrize(
    ("names", "expected"),
    [([], []), (["all"], ["tool"]), (["tool"], ["tool"]), (["all", "none"], []), (["none", "tool"], ["tool"])],
)
def test_another_module_is_taken_when_asked(names, expected, tmp_path):
    tool = shutil.copy(build("-O1", "-s"), tmp_path / "tool")
    result = seamsan(tool, "padding_read", "bug", flags=[f"--instrument={name}" for name in names])
    assert (instrumented(result), len(result.errors)) == (expected, len(expected))


def test_none_switches_it_off(program):
    result = seamsan(program, "write_then_free", "bug", flags=["--instrument", "none"])
    assert (instrumented(result), result.error("buffer-overflow")["stacks"]["access"]) == ([], [])
    assert "Run again with --instrument all" in result.stderr


def test_a_name_that_matches_nothing_is_said(program):
    result = seamsan(program, "padding_read", flags=["--instrument", "nosuch"])
    assert result.unwatched.startswith("--instrument nosuch had no effect")


def test_a_baseline_of_the_damage_excuses_the_write(program, tmp_path):
    flags = ["--instrument", "none", "--report-dir", tmp_path]
    assert seamsan(program, "write_then_free", "bug", flags=flags).status == 23
    [baseline] = tmp_path.iterdir()
    result = seamsan(program, "write_then_free", "bug", flags=["--baseline", baseline])
    result.assert_clean("done\n")
    assert [note["suppressed"]["by"] for note in result.notes] == ["baseline"]


@pytest.mark.parametrize("padding", [0, 1 << 20], ids=["hashed", "stamped"])
def test_the_cache_serves_runs_side_by_side_and_survives_damage(program, padding, tmp_path):
    program = Path(shutil.copy(program, tmp_path))
    program.write_bytes(program.read_bytes() + bytes(padding))

    def check(_=None):
        result = seamsan(program, "padding_read", "bug", env={"XDG_CACHE_HOME": tmp_path})
        result.error("buffer-overflow", SOURCE, mark="padding_read")

    before = program.read_bytes()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(4)))
    [copy] = (tmp_path / "seamsan/copies").glob("*.copy")
    sound, number = copy.read_bytes(), copy.stat().st_ino
    check()
    assert copy.stat().st_ino == number
    for damaged in (b"", sound[:-9], sound[:200] + bytes(64) + sound[264:]):
        copy.write_bytes(damaged)
        check()
        assert copy.read_bytes() == sound
    assert program.read_bytes() == before


def test_a_traced_program_is_left_alone_and_that_is_said(program):
    result = seamsan("strace", "-o", "/dev/null", program, "padding_read", "bug")
    assert "instrumented was not instrumented: a debugger is attached" in result.unwatched


@pytest.mark.parametrize("level", ["-O1", "-Os"])
def test_a_function_shorter_than_a_jump_borrows_room_from_its_neighbours(level):
    source = PROGRAMS / "accessor.c"
    accessor = compile_c(source, level, "-fno-optimize-sibling-calls")
    seamsan(accessor, "12").assert_clean("0\n")
    seamsan(accessor, "13").error("buffer-overflow", source)


@pytest.mark.parametrize("frees", ["1000", "100000"])
def test_a_stale_read_is_found_long_after_the_free(frees):
    source = PROGRAMS / "distance.c"
    seamsan(compile_c(source), frees).error("use-after-free", source)
