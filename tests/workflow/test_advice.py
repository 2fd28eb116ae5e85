"""What a report tells its reader to do depends on their language, and on whose code is at fault."""

import re
import shutil

import pytest

from harness import compile_c, compile_extension, python, run, seamsan

BORROW = "library.borrow(bytes(range(200)) * 9)\nlibrary.look()"
LOSE = "for _ in range(10): library.lose()"


@pytest.fixture
def call(programs, tmp_path):
    """Runs Python code with library.c, which is installed as a package or lies among the user's files."""
    interpreter = python("3.12")

    def run_code(code, *flags, is_installed=True):
        folder = tmp_path / ("env/site-packages" if is_installed else ".")
        (folder / "row_kit-2.5.1.dist-info").mkdir(parents=True)
        (folder / "row_kit-2.5.1.dist-info/RECORD").write_text("library.so,,\n")
        built = compile_extension(interpreter, programs / "advice/library.c", "-g0", *flags)
        shutil.copy(built, folder / "library.so")
        (tmp_path / "main.py").write_text(f"import library\n{code}\n")
        return seamsan(interpreter, "main.py", cwd=tmp_path, env={"PYTHONPATH": folder})

    return run_code


def advice(result, kind):
    return " ".join(result.error(kind)["help"])


@pytest.mark.parametrize(
    ("code", "kind", "wanted"),
    [
        (BORROW, "use-after-free", "hold it in a variable"),
        (LOSE, "leak", "report the leak there"),
        ("library.overrun()", "buffer-overflow", "that your call passes"),
    ],
)
def test_a_library_is_named_with_its_version_and_python_gets_no_advice_on_c(call, code, kind, wanted):
    result = call(code)
    text = advice(result, kind)
    assert wanted in text and "row-kit 2.5.1" in text
    assert not re.search("Py_INCREF|give each|a loop", text)
    assert " library.so+0x" in result.stderr
    assert "site-packages" not in result.stderr and " -g " not in result.stderr


@pytest.mark.parametrize(
    ("code", "kind", "wanted"),
    [
        (BORROW, "use-after-free", "Py_INCREF"),
        (LOSE, "leak", "give each to free"),
        ("library.list_folder()", "leak", "give each to closedir"),
    ],
)
def test_the_author_of_the_extension_gets_advice_on_c(call, code, kind, wanted):
    text = advice(call(code, is_installed=False), kind)
    assert wanted in text and "report" not in text


def test_stripped_own_code_gets_the_nearest_names_and_one_hint(call):
    result = call(BORROW, "-s", is_installed=False)
    assert result.error("use-after-free")["stacks"]["access"][0]["function"] is None
    assert "?? (near PyInit_library)" in result.stderr
    assert result.stderr.count("build library.so with -g") == 1


@pytest.mark.parametrize("protector", ["-fno-stack-protector", "-fstack-protector-all"])
def test_an_overwritten_stack_is_called_so(call, protector):
    assert "an array on the stack" in advice(call("library.smash()", protector), "crash")


@pytest.mark.parametrize(
    ("name", "kind", "wanted"),
    [
        ("null", "crash", "returns null when it fails"),
        ("field", "crash", "a field or an element of a null pointer"),
        ("mmap", "crash", "which mmap and shmat return"),
        ("back", "crash", "the last element of an empty container"),
        ("literal", "crash", "a string literal"),
        ("thread", "crash", "Call join() or detach()"),
        ("vector", "crash", "align it to 16 bytes"),
        ("length", "buffer-overflow", "the length is -1 as a signed number"),
    ],
)
def test_a_plain_crash_is_told_where_its_value_may_come_from(programs, name, kind, wanted):
    assert wanted in advice(seamsan(compile_c(programs / "advice/crashes.cpp"), name), kind)


def test_a_crash_in_a_string_function_names_it(programs):
    message = seamsan(compile_c(programs / "advice/crashes.cpp"), "strlen").error("crash")["message"]
    assert message == "strlen() read bytes through a null pointer (SIGSEGV)"


def test_numbers_are_written_one_way(call):
    result = call(f"{LOSE}\nfor _ in range(1200): library.lose()")
    assert "lost 1,200 times, 6,000,000 bytes in all" in result.stderr
    assert not re.search(r"\b\d{4,} (bytes|times|blocks)", result.stderr)


def test_a_system_library_is_named_by_its_package(tool, tmp_path):
    code = "import ctypes; ctypes.CDLL('libz.so.1').crc32(0, ctypes.c_void_p(8), 8)"
    version = run([tool("dpkg-query"), "--show", "--showformat=${Version}", "zlib1g:amd64"]).stdout
    text = advice(seamsan("/usr/bin/python3", "-c", code, cwd=tmp_path), "crash")
    assert f"zlib1g {version}" in text and "null pointer" not in text


def test_java_is_told_to_close(programs, tool):
    library = compile_c(programs / "advice/handle.cpp", "-shared", "-fPIC", name="libhandle.so")
    text = advice(seamsan(tool("java"), "advice/Handle.java", library), "leak")
    assert "call close()" in text and "give each" not in text


@pytest.mark.parametrize("source", ["asprintf", "realpath", "strdup", "demangle"])
def test_a_string_from_a_system_library_must_not_go_to_delete(programs, source):
    result = seamsan(compile_c(programs / "advice/families.cpp"), source)
    assert advice(result, "mismatched-free") == "what malloc allocates must go to free."


@pytest.mark.parametrize(
    ("bug", "cause"), [("vector", "resized"), ("realloc", "resized"), ("temporary", "a temporary")]
)
def test_a_free_that_the_source_does_not_show_is_explained(programs, bug, cause):
    assert cause in advice(seamsan(compile_c(programs / "advice/lifetimes.cpp"), bug), "use-after-free")


@pytest.mark.parametrize("flags", [["-g"], ["-O"], ["-O", "-Cstrip=debuginfo"]])
def test_a_rust_test_has_its_own_function_in_the_headline(programs, tool, tmp_path, flags):
    shutil.copy(programs / "advice/grows.rs", tmp_path)
    assert run([tool("rustc"), "--test", *flags, tmp_path / "grows.rs", "-o", tmp_path / "grows"]).status == 0
    result = seamsan("./grows", cwd=tmp_path)
    assert "mem::forget" in advice(result, "leak")
    assert re.findall(r"^  --> .* in (\S+)$", result.stderr, re.M) == ["grows::lose_rows"]
    assert ("debug = true" in result.stderr) == (flags != ["-g"])


@pytest.mark.parametrize("place", ["mapping", "heap"])
def test_a_stack_that_runs_out_in_a_hook_may_be_seamsans_fault(programs, place):
    program = compile_c(programs / "advice/coroutine.c")
    assert run([program, place]).stdout == "done\n"
    (error,) = seamsan(program, place).errors
    assert "seamsan may be the cause" in " ".join(error["help"])


def test_a_late_write_gets_no_flag_that_is_in_force_or_could_break_the_program(programs):
    bugs = compile_c(programs.parents[1] / "core/programs/bugs.c")
    text = advice(seamsan(bugs, "padding", "bug", flags=["--instrument=none"]), "buffer-overflow")
    assert re.findall(r"--\w+", text) == ["--instrument"] and "seamsan hunt" in text


def test_a_crash_in_a_library_does_not_blame_it(tmp_path):
    code = "import ctypes; ctypes.CDLL('libz.so.1').crc32(0, ctypes.c_void_p(8), 8)"
    text = advice(seamsan("/usr/bin/python3", "-c", code, cwd=tmp_path), "crash")
    assert "what your call passed" in text and "report" not in text


def test_a_few_blocks_that_a_library_loses_are_a_note(call):
    result = call("for _ in range(5): library.lose()")
    result.assert_clean()
    assert any(note["kind"] == "leak" and note["count"] == 5 for note in result.notes)
