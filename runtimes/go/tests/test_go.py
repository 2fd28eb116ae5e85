"""The installed Go and the version before it, with a cgo package of the tests' own."""

import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import cached, conda, run, seamsan, unavailable
from harness.toolchains import CACHE

PROGRAMS = Path(__file__).parent / "programs"
MAIN, LIBRARY = PROGRAMS / "main.go", PROGRAMS / "store/store.c"
ENVIRONMENT = {"CGO_ENABLED": "1", "CC": "cc", "GOTOOLCHAIN": "local", "GOFLAGS": "-buildvcs=false", "GOROOT": ""}
ENVIRONMENT["GOCACHE"] = str(CACHE / "go-build")
each_version = pytest.mark.parametrize("version", ["installed", "1.25"])


def go(version):
    if version == "installed":
        return shutil.which("go") or unavailable("Go is not installed")
    return conda(f"go-nocgo={version}") / "bin/go"


@functools.lru_cache(None)
def build(version, *flags):
    def make(folder):
        result = run([go(version), "build", *flags, "-o", folder / "faulty", "."], PROGRAMS, ENVIRONMENT, timeout=600)
        assert result.status == 0, result.stderr

    sources = [(path, path.read_text()) for path in sorted(PROGRAMS.rglob("*.*"))]
    release = subprocess.check_output([go(version), "version"])
    return cached("go", [release, flags, sources], make) / "faulty"


def own_frames(stack):
    return [(frame["language"], frame["function"].rsplit("/")[-1]) for frame in stack if frame["own"]]


@each_version
@pytest.mark.parametrize(
    ("name", "kind", "flags", "words"),
    [
        ("finalizer", "use-after-free", ["--gc-stress"], "runtime.KeepAlive"),
        ("cleanup", "use-after-free", ["--gc-stress"], "runtime.KeepAlive"),
        ("text", "use-after-free", [], "Go code read"),
        ("null", "crash", [], "null pointer"),
        ("callback", "buffer-overflow", ["--gc-stress"], "one step too far"),
        ("leak", "leak", [], "defer C.free"),
    ],
)
def test_a_bug_has_its_lines_and_its_twin_is_unchanged(version, name, kind, flags, words):
    program = build(version)
    result = seamsan(program, name, "bug", flags=flags, cwd=PROGRAMS)
    error = result.error(kind, MAIN, LIBRARY, mark=name)
    assert words in " ".join([error["message"], *error["help"]])
    assert "race" not in " ".join(error["help"])
    result = seamsan(program, name, "fixed", flags=flags, cwd=PROGRAMS)
    result.assert_clean(run([program, name, "fixed"]).stdout)
    assert result.unwatched == ""


@each_version
@pytest.mark.parametrize(
    ("name", "outermost"),
    [
        ("callback", [("go", "store.Visit"), ("go", "main.callback"), ("go", "main.run"), ("go", "main.main")]),
        ("thread", [("c", "start")]),
    ],
)
def test_frames_interleave_through_callbacks(version, name, outermost):
    access = seamsan(build(version), name, "bug", cwd=PROGRAMS).error("buffer-overflow")["stacks"]["access"]
    frames = [frame for frame in own_frames(access) if ".func" not in frame[1] and frame[1] != "cell"]
    callback = [("go", "store.visited"), ("c", "visit")]
    assert frames == [("c", "row_cell"), ("go", "store.Cell"), *callback, ("go", "store.Visit"), *callback, *outermost]


@pytest.mark.parametrize("flags", [["-ldflags=-s -w"], ["-trimpath", "-buildmode=pie"]], ids=" ".join)
def test_lines_do_not_depend_on_how_the_program_is_linked(flags):
    result = seamsan(build("installed", *flags), "finalizer", "bug", flags=["--gc-stress"], cwd=PROGRAMS)
    result.error("use-after-free", MAIN, mark="finalizer")


def test_a_go_library_that_python_calls_has_both_languages():
    script = f"import ctypes; ctypes.CDLL({str(build('installed', '-buildmode=c-shared'))!r}).RunText()"
    error = seamsan(sys.executable, "-c", script, cwd=PROGRAMS).error("use-after-free", MAIN, mark="text")
    languages = [frame["language"] for frame in error["stacks"]["alloc"]]
    assert languages.index("go") < languages.index("python")


def test_os_exit_keeps_its_status_and_has_a_leak_check():
    result = seamsan(build("installed"), "exit", "fixed", cwd=PROGRAMS)
    assert (result.status, result.errors, result.report["coverage"]["leak_checks"]) == (3, [], 1)
    seamsan(build("installed"), "exit", "bug", cwd=PROGRAMS).error("leak", MAIN, mark="leak")


def test_a_nil_dereference_in_go_is_left_to_go():
    result = seamsan(build("installed"), "panic", "bug", cwd=PROGRAMS)
    assert (result.status, result.errors) == (2, [])
    assert "nil pointer dereference" in result.stderr


def test_stress_leaves_a_collector_alone_that_is_off():
    result = seamsan(build("installed"), "finalizer", "bug", flags=["--gc-stress"], cwd=PROGRAMS, env={"GOGC": "off"})
    result.assert_clean("0\n")
    assert "GOGC is off" in result.unwatched


def go_test(variant):
    return {"cwd": PROGRAMS, "env": {**ENVIRONMENT, "VARIANT": variant}, "timeout": 600}


def verdicts(output):
    events = [json.loads(line) for line in output.splitlines()]
    return {it["Test"]: it["Action"] for it in events if "Test" in it and it["Action"] in ("pass", "fail", "skip")}


@each_version
def test_an_error_fails_its_own_test_even_if_go_has_cached_a_pass(version):
    command, options = [go(version), "test", "-vet=off", "-json", "./..."], go_test("bug")
    plain = run(command, **options)
    assert plain.status == 0, plain.stdout + plain.stderr
    result = seamsan(*command, **options)
    failed = ["TestLeak", "TestStale", "TestTable", "TestTable/second"]
    assert verdicts(result.stdout) == {**verdicts(plain.stdout), **dict.fromkeys(failed, "fail")}, result.stderr
    assert {test for error in result.errors for test in error["tests"]} == set(failed) - {"TestTable"}
    assert result.status == 23 and "error[use-after-free]" in result.stdout and "store.c:" in result.stdout


def test_correct_tests_pass_when_a_shell_starts_go():
    result = seamsan("sh", "-c", "go test -vet=off -count=1 ./suite; exit", **go_test("fixed"))
    result.assert_clean()
    assert result.stdout.startswith("ok") and result.report["coverage"]["own_blocks"] >= 100
    assert "pass it -count=1" in result.unwatched and "linked statically" not in result.unwatched
