"""Declarations in ctypes and cffi, against the functions that they call."""

import shutil
import subprocess
from pathlib import Path

import pytest

from harness import python, seamsan, venv
from harness.declarations import SURVEY, assert_found, assert_unchanged, survey

PROGRAMS = Path(__file__).parent / "programs"
CTYPES, CFFI = PROGRAMS / "with_ctypes.py", PROGRAMS / "with_cffi.py"
IN_CTYPES = {
    "argument": ("takes `double fathoms`, and ctypes passes a float", "argtypes = [ctypes.c_double, ctypes.c_int]"),
    "missing": ("takes `int margin`, which ctypes does not pass", "lib.tiles_across.restype = ctypes.c_int"),
    "size": ("cut 9,663,676,416 to 32 bits", "lib.blocks_in.argtypes = [ctypes.c_int64]"),
    "on_stack": ("`int64_t last` on the stack", "ctypes.c_int, ctypes.c_int64]"),
    "result": ("cut 16,106,127,360 to 32 bits", "restype = ctypes.c_int64"),
    "wide": ("so -1 comes back as 4,294,967,295", "restype = ctypes.c_int"),
    "output": ("passes a pointer to a 32-bit integer", "[ctypes.POINTER(ctypes.c_uint64)]"),
    "field": ("the field `depth` is a float, and `Sounding` has a 32-bit", '("depth", ctypes.c_float),'),
    "by_value": ("the field `east` is a double", "class Point(ctypes.Structure):"),
    "callback": ("gives its callback a double as argument 1", "ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)"),
    "callback_value": ("a 64-bit integer as argument 1", "ctypes.CFUNCTYPE(None, ctypes.c_int64)"),
}
# These would crash or overflow if they went on.
FATAL = {
    "short": "`Sounding` ends after 8, short of the field `station`",
    "large_result": "returns `profile`, and ctypes reads nothing",
    "address": "takes `chart *it`, and ctypes cut the address to 32 bits",
}
ARRAY = {"array": ("a NumPy array, each of whose items is", "dtype=numpy.float64")}
IN_CFFI = {
    "argument": ("cffi passes a float", "double to_metres(double fathoms, int32_t places);"),
    "field": ("the field `depth` is at offset 12, and `struct sounding` has it at 8", "float depth;"),
    "callback": ("the callback reads a float", "double (*depth_at)(double)"),
    **ARRAY,
}


def stripped():
    return survey("-s")


def scenario(name, library, variant="bug"):
    return seamsan(python("3.12"), CTYPES, library, variant, name, cwd=PROGRAMS)


@pytest.mark.parametrize("version", ["3.8", "3.11", "3.13", "3.14", "3.14t"])
def test_each_wrong_declaration_has_its_line_and_its_cure(version):
    assert_found([python(version), CTYPES], CTYPES, IN_CTYPES)
    checked = assert_unchanged([python(version), CTYPES], CTYPES, [*IN_CTYPES, *FATAL, "handle", "loose"])
    assert checked.report["coverage"]["foreign_functions"]["compared"] >= 18


@pytest.mark.parametrize("name", FATAL)
def test_a_call_is_stopped_before_it_does_harm(name):
    assert FATAL[name] in scenario(name, survey()).error("signature-mismatch", CTYPES, mark=name)["message"]


def test_cffi_and_numpy_arrays():
    interpreter = venv("3.13", "cffi==2.1.1", "numpy==2.6.0")
    for source, expected in [(CFFI, IN_CFFI), (CTYPES, ARRAY)]:
        assert_found([interpreter, source], source, expected)
        assert_unchanged([interpreter, source], source, expected)


def test_a_cut_pointer_replaces_its_crash_with_the_call_that_returned_it():
    error = scenario("handle", survey()).error("signature-mismatch", CTYPES, SURVEY, mark="handle")
    assert error["message"] == "chart_new() returns a pointer, and ctypes cut it to 32 bits"
    assert "  lib.chart_new.restype = ctypes.c_void_p" in error["help"]


@pytest.mark.parametrize(("name", "function"), [("handle", "chart_new"), ("address", "chart_add")])
def test_a_cut_pointer_needs_no_debug_information(name, function):
    assert scenario(name, stripped()).error("signature-mismatch", CTYPES, mark=name)["message"].startswith(function)


@pytest.mark.parametrize("flag", ["-s", "-g1"])
def test_the_summary_counts_what_could_not_be_compared(flag):
    result = scenario("missing", survey("-g0", flag), "fixed")
    result.assert_clean("9\n")
    assert "1 of 1 foreign function could not be compared, for want of debug information in libsurvey" in result.stderr


@pytest.mark.parametrize("flags", [["-O2", "-gdwarf-2"], ["-O0", "-gdwarf-5", "-gz"], ["-O2", "-flto"]], ids=" ".join)
def test_other_forms_of_debug_information_tell_the_same(flags):
    expected = {name: IN_CTYPES[name] for name in ["argument", "field", "callback"]}
    assert_found([python("3.12"), CTYPES], CTYPES, expected, survey(*flags))


def test_a_separate_debug_file_is_found(tmp_path):
    library = Path(shutil.copy(survey(), tmp_path))
    for options in (
        ["--only-keep-debug", library, "it.debug"],
        ["--strip-all", "--add-gnu-debuglink=it.debug", library],
    ):
        subprocess.run(["objcopy", *options], cwd=tmp_path, check=True)
    assert_found([python("3.12"), CTYPES], CTYPES, {"argument": IN_CTYPES["argument"]}, library)
