"""Real Julias: the oldest that is supported and the newest."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import SEAMSAN, compile_c, conda, run, seamsan, unavailable

PROGRAMS = Path(__file__).parent / "programs"
BUGS, LEDGER = PROGRAMS / "bugs.jl", PROGRAMS / "ledger.c"


@pytest.fixture(scope="module", params=["1.10", "1.12"])
def julia(request):
    return [conda(f"julia={request.param}") / "bin/julia", "--startup-file=no"]


@pytest.fixture(scope="module")
def env():
    library = compile_c(LEDGER, "-shared", "-fPIC", name="libledger.so")
    return {"LEDGER": library, "LD_LIBRARY_PATH": library.parent, "OPENBLAS_NUM_THREADS": 1}


@pytest.fixture
def find(julia, env):
    def find(bug, kind, *flags):
        result = seamsan(*julia, "--threads=2", BUGS, bug, flags=flags, cwd=PROGRAMS, env=env)
        return result.error(kind, BUGS, LEDGER, mark=bug)

    return find


def own_frames(stack):
    return [(frame["language"], frame["function"]) for frame in stack if frame["own"]]


def test_an_overflow_stops_at_its_line_with_inlined_and_top_level_frames(find):
    finding = find("large", "buffer-overflow")
    first = finding["stacks"]["access"][0]
    assert (first["language"], first["inlined"], first["own"]) == ("julia", True, False)
    assert Path(first["file"]).is_file()
    assert [name for _, name in own_frames(finding["stacks"]["access"])] == ["write_past", "large", "top-level scope"]
    assert finding["block"]["size"] == 8192 * 8


def test_a_small_array_is_guarded(find):
    assert "Julia" in find("small", "buffer-overflow")["block"]["description"]


def test_a_write_into_an_arrays_padding_is_found_at_once_or_without_instrumenting_later(julia, env, find):
    find("padding", "buffer-overflow")
    late = seamsan(*julia, BUGS, "padding", flags=["--instrument", "none"], cwd=PROGRAMS, env=env)
    assert late.error("buffer-overflow")["stacks"]["detected"]
    find("padding", "buffer-overflow", "--instrument", "none", "--align", "8")


@pytest.mark.parametrize(("scenario", "kind"), [("past", "buffer-overflow"), ("before", "buffer-underflow")])
def test_an_index_into_a_small_array_is_checked_at_a_busy_site(scenario, kind):
    julia = [conda("julia=1.10") / "bin/julia", "--startup-file=no"]
    seamsan(*julia, "indexes.jl", scenario, cwd=PROGRAMS).error(kind, PROGRAMS / "indexes.jl", mark=scenario)


def test_small_arrays_keep_their_values_and_their_count_of_bytes(julia):
    plain = run([*julia, "indexes.jl", "none"], cwd=PROGRAMS)
    seamsan(*julia, "indexes.jl", "none", cwd=PROGRAMS).assert_clean(plain.stdout)


def test_a_task_has_its_frames(find):
    find("in_task", "use-after-free")


@pytest.mark.parametrize(("bug", "name"), [("object", "Counter"), ("text", "String")])
def test_a_collected_object_is_named(find, bug, name):
    finding = find(bug, "use-after-free")
    assert f"a Julia `{name}` that the collector had freed" in finding["message"]
    assert "GC.@preserve" in " ".join(finding["help"])


def test_a_buffer_with_two_owners(find):
    assert "own=false" in find("adopted", "double-free")["help"][0]


def test_a_crash_has_both_languages(find):
    frames = own_frames(find("crash", "crash")["stacks"]["access"])
    assert frames == [("c", "ledger_last"), ("julia", "last_entry"), ("julia", "crash"), ("julia", "top-level scope")]


def test_a_lost_malloc(find):
    assert "Libc.free" in find("leak", "leak")["help"][0]


def test_top_level_statements_have_their_lines(julia):
    program = PROGRAMS / "top_level.jl"
    seamsan(*julia, program, cwd=PROGRAMS).error("use-after-free", program)


@pytest.mark.parametrize(("bug", "cause"), [("temporary", "rooted"), ("finalized", "finalizer"), ("aged", "rooted")])
def test_stress_exposes_a_missing_root(find, bug, cause):
    assert cause in find(bug, "use-after-free", "--gc-stress")["help"][0]


@pytest.mark.parametrize("flags", [[], ["--gc-stress"]], ids=["plain", "stress"])
def test_a_correct_program_is_undisturbed(julia, env, flags):
    result = seamsan(*julia, "--threads=2", "correct.jl", flags=flags, cwd=PROGRAMS, env=env, timeout=300)
    result.assert_clean("done\n")
    assert not re.search("Julia.* went unwatched|--gc-stress", result.unwatched)


def test_a_package_is_precompiled_and_its_image_has_frames(julia, env, tmp_path):
    # The empty entry keeps Julia's own precompiled packages in reach.
    env = {**env, "JULIA_DEPOT_PATH": f"{tmp_path}:", "JULIA_LOAD_PATH": f"{PROGRAMS}:@stdlib"}
    result = seamsan(*julia, "-e", "using Ledgers; Ledgers.last_of_closed()", cwd=PROGRAMS, env=env, timeout=300)
    result.error("use-after-free", PROGRAMS / "Ledgers/src/Ledgers.jl", LEDGER, mark="package")
    assert list(tmp_path.glob("compiled/**/*.so"))


def test_a_shipped_test_file_gives_the_same_results(julia, tmp_path):
    [tests] = julia[0].parents[1].glob("share/julia/stdlib/*/Dates/test/query.jl")
    command = [*julia, "-e", f'using Test; @testset "all" begin include("{tests}") end']
    plain, watched = run(command, cwd=tmp_path), seamsan(*command, cwd=tmp_path)
    watched.assert_clean()
    counts = [re.search(r"all +\| +(\d+) +(\d+)", result.stdout).groups() for result in (plain, watched)]
    assert counts[0] == counts[1]


def copy_of_julia(folder):
    """A Julia 1.10 whose runtime library may be changed: its command, and that library."""
    prefix = conda("julia=1.10")
    for inner in ("", "lib", "lib/julia"):
        (folder / inner).mkdir(exist_ok=True)
        for entry in (prefix / inner).iterdir():
            if entry.name.startswith("libjulia"):
                shutil.copy(entry, folder / inner, follow_symlinks=False)
            elif entry.name not in ("bin", "lib") and entry != prefix / "lib/julia":
                (folder / inner / entry.name).symlink_to(entry)
    (folder / "bin").mkdir()
    command = [shutil.copy(prefix / "bin/julia", folder / "bin"), "--startup-file=no"]
    return command, (folder / "lib/julia/libjulia-internal.so").resolve()


def strip(library):
    subprocess.run(["strip", library], check=True)


def raise_version(library):
    symbols = subprocess.run(["nm", "--dynamic", library], check=True, capture_output=True, text=True).stdout
    start = int(re.search(r"(\w+) T ijl_ver_minor", symbols)[1], 16)
    code = bytearray(library.read_bytes())
    assert code[start : start + 2] == b"\xb8\x0a", "expected mov eax, 10"
    code[start + 1] = 99
    library.write_bytes(code)


@pytest.mark.parametrize(("change", "reason"), [(strip, "were stripped"), (raise_version, "is not known")])
def test_an_unrecognised_julia_keeps_its_lines_and_says_what_went_unwatched(env, tmp_path, change, reason):
    julia, library = copy_of_julia(tmp_path)
    change(library)
    result = seamsan(*julia, BUGS, "adopted", flags=["--gc-stress"], cwd=PROGRAMS, env=env)
    result.error("double-free", BUGS, LEDGER, mark="adopted")
    assert re.search(f"small objects .* --gc-stress forced no collections: .* {reason}", result.unwatched)


def test_a_correct_program_takes_no_fault(julia, tmp_path):
    if not shutil.which("strace"):
        unavailable("strace is not installed")
    script = "@noinline box(n) = Ref(n); for n in 1:5000 box(n); zeros(n) end; GC.gc()"
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=execve", "-o", tmp_path / "trace"]
    assert run([*trace, SEAMSAN, "run", *julia, "--threads=1", "-e", script], cwd=PROGRAMS).status == 0
    assert "SIGSEGV" not in (tmp_path / "trace").read_text()


@pytest.mark.parametrize("julia", ["1.12"], indirect=True)
def test_a_hunt_finds_an_undef_element(julia):
    result = seamsan(*julia, PROGRAMS / "unset.jl", action="hunt", cwd=PROGRAMS, timeout=300)
    result.error("uninitialised-read", PROGRAMS / "unset.jl")
