"""Stock interpreters, with an extension of the tests' own."""

import functools
import os
from pathlib import Path

import pytest

from harness import ROOT, compile_c, compile_extension, conda, python, seamsan

PROGRAMS = Path(__file__).parent / "programs"
SCRIPT, EXTENSION = PROGRAMS / "plain.py", PROGRAMS / "faulty.c"
VERSIONS = ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "system"]
every_version = pytest.mark.parametrize("version", VERSIONS)
some_versions = pytest.mark.parametrize("version", ["3.8", "3.11", "3.14"])


@functools.lru_cache(None)
def interpreter(version):
    """Its path, and the folder of the extension built for it."""
    path = Path("/usr/bin/python3") if version == "system" else python(version)
    return path, compile_extension(path, EXTENSION).parent


def scenario(version, name, variant, *arguments, options=(), **more):
    path, folder = interpreter(version)
    return seamsan(path, *options, SCRIPT, folder, name, variant, *arguments, cwd=PROGRAMS, **more)


def test_cpythons_race_with_a_daemon_thread_at_exit_is_no_error():
    """On one core, the main thread nearly always wins it."""
    core = str(min(os.sched_getaffinity(0)))
    seamsan("taskset", "--cpu-list", core, python("3.13"), PROGRAMS / "daemon.py").assert_clean()


def test_the_readmes_example():
    result = seamsan(python("3.11"), "examples/dangling_pointer.py", cwd=ROOT)
    finding = result.error("use-after-free")
    lines = [next(f["line"] for f in finding["stacks"][stack] if f["own"]) for stack in ("alloc", "free", "access")]
    assert lines == [10, 12, 17]
    assert "a ctypes buffer" in finding["message"]


@every_version
@pytest.mark.parametrize("kind", ["str", "float", "tuple", "list", "dict", "int"])
def test_no_pool_or_free_list_hides_a_dead_object(version, kind):
    result = scenario(version, "borrowed", "bug", kind)
    result.error("use-after-free", SCRIPT, mark=kind)
    finding = result.error("use-after-free", SCRIPT, EXTENSION, mark="borrowed")
    assert f"`{kind}` object" in finding["message"]
    assert "had stored it without a reference" in finding["message"]


@every_version
@pytest.mark.parametrize(
    ("name", "kind"), [("container", "leak"), ("family", "mismatched-free"), ("worker", "use-after-free")]
)
def test_a_bug_is_found_in_both_languages_and_its_twin_is_silent(version, name, kind):
    scenario(version, name, "bug").error(kind, SCRIPT, EXTENSION, mark=name)
    result = scenario(version, name, "fixed")
    result.assert_clean("done\n")
    assert result.unwatched == ""


@every_version
def test_frames_interleave_in_their_true_order(version):
    access = scenario(version, "nested", "bug").error("use-after-free")["stacks"]["access"]
    own = [frame["function"].split(".")[-1] for frame in access if frame["own"]]
    assert own == ["kept_type", "borrowed", "call_back", "steps", "<lambda>", "call_back"]


@some_versions
def test_a_busy_site_is_not_taken_for_dead_code_that_had_its_address(version):
    alloc = scenario(version, "generated", "bug", "1500").error("use-after-free")["stacks"]["alloc"]
    assert next(frame["line"] for frame in alloc if frame["language"] == "python") == 1500


@every_version
def test_a_block_does_not_get_the_callers_of_the_one_before(version):
    alloc = scenario(version, "callers", "bug", "40", flags=["--thorough"]).error("use-after-free")["stacks"]["alloc"]
    frames = [frame for frame in alloc if frame["language"] == "python"]
    assert [frame["function"].split(".")[-1] for frame in frames] == ["make", "<module>", "callers", "<module>"]
    assert frames[1]["line"] == 41


@every_version
@pytest.mark.parametrize("ending", ["normal", "abrupt"])
def test_what_correct_programs_leave_behind_is_no_leak(version, ending):
    scenario(version, "untidy", "fixed", ending).assert_clean("done\n")


@some_versions
@pytest.mark.parametrize("options", ["-I", "-E", "-X dev", "-I -X dev", "-X faulthandler", "-X tracemalloc"])
def test_the_interpreters_options_close_no_pool(version, options):
    scenario(version, "borrowed", "bug", options=options.split()).error("use-after-free", SCRIPT, mark="borrowed")
    scenario(version, "untidy", "fixed", "normal", options=options.split()).assert_clean("done\n")


@some_versions
@pytest.mark.parametrize("allocator", ["malloc", "malloc_debug", "pymalloc"])
def test_the_environment_may_choose_an_allocator(version, allocator):
    env = {"PYTHONMALLOC": allocator}
    scenario(version, "borrowed", "bug", env=env).error("use-after-free", SCRIPT, mark="borrowed")
    scenario(version, "untidy", "fixed", "normal", env=env).assert_clean("done\n")


@some_versions
def test_a_crash_keeps_its_address_through_faulthandler(version):
    result = scenario(version, "null", "bug", options=["-X", "faulthandler"])
    assert "null pointer" in result.error("crash", SCRIPT, mark="null")["message"]
    assert "Fatal Python error" in result.stderr


@some_versions
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver", "subprocess"])
def test_children_are_checked(version, method):
    scenario(version, "child", "bug", method).error("use-after-free", SCRIPT, mark="borrowed")
    scenario(version, "child", "bug", method, "container").error("leak", SCRIPT, mark="container")
    scenario(version, "child", "fixed", method, "container").assert_clean("done\n")


def test_an_embedded_interpreter():
    prefix = conda("python=3.12")
    code = f"import runpy; runpy.run_path({str(ROOT / 'examples/dangling_pointer.py')!r})"
    embedder, library = compile_c(PROGRAMS / "embedder.c", "-ldl"), prefix / "lib/libpython3.12.so.1.0"
    result = seamsan(embedder, library, code, cwd=ROOT, env={"PYTHONHOME": prefix})
    own = [frame["function"] for frame in result.error("use-after-free")["stacks"]["free"] if frame["own"]]
    assert own == ["address_of_copy", "<module>", "main"]
    seamsan(embedder, library, "print(6 * 7)", env={"PYTHONHOME": prefix}).assert_clean("42\n")


def test_an_unknown_build_runs_with_a_notice():
    result = seamsan(python("3.7"), "-c", "import json; print(json.dumps([1]))")
    result.assert_clean("[1]\n")
    assert "Python 3.7" in result.unwatched


@pytest.mark.parametrize("version", ["3.13t", "3.14t"])
def test_a_free_threaded_build_has_its_objects_and_the_lines_of_every_thread(version):
    result = scenario(version, "borrowed", "bug", "str")
    assert "`str` object" in result.error("use-after-free", SCRIPT, EXTENSION, mark="borrowed")["message"]
    scenario(version, "family", "bug").error("mismatched-free", SCRIPT, EXTENSION, mark="family")
    scenario(version, "untidy", "fixed", "normal").assert_clean("done\n")
    result = seamsan(python(version), "threads.py", cwd=PROGRAMS)
    result.error("use-after-free", PROGRAMS / "threads.py")
    assert "several threads" in result.unwatched


def test_a_package_can_be_named_as_own():
    seamsan(python("3.11"), "-c", "import json", flags=["--own", "json"]).assert_clean()
    assert seamsan(python("3.11"), "-I", "-c", "pass", flags=["--own", "json"]).status == 125


def test_growth_names_the_list_that_holds_it():
    result = seamsan(python("3.12"), "hoarding.py", flags=["--growth"], cwd=PROGRAMS)
    holder = result.error("growth", PROGRAMS / "hoarding.py")["help"][0]
    assert "a `list` object made at hoarding.py:5, under the name `results`" in holder
