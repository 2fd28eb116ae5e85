"""Crashes that come from a wrong use of the C API or of ctypes."""

from pathlib import Path

import pytest

from harness import compile_extension, python, seamsan, venv

SOURCE = Path(__file__).parent / "programs/misuses.c"


def call(version, code, *flags, packages=()):
    folder = compile_extension(python(version), SOURCE).parent
    options = {"flags": flags, "cwd": SOURCE.parent, "env": {"PYTHONPATH": folder}}
    interpreter = venv(version, *packages) if packages else python(version)
    return seamsan(interpreter, "-c", f"import ctypes, misuses\n{code}", **options)


@pytest.mark.parametrize("version", ["3.8", "3.12", "3.14"])
@pytest.mark.parametrize(
    ("code", "cure"),
    [
        ("misuses.released()", "behind Py_END_ALLOW_THREADS"),
        ("misuses.in_thread()", "this thread must take the GIL first"),
        ("import faulthandler; faulthandler.enable(); misuses.in_thread()", "this thread must take the GIL first"),
        ("ctypes.CDLL(misuses.__file__).clear_error(None)", "ctypes.PyDLL"),
    ],
    ids=["released", "thread", "faulthandler", "ctypes"],
)
def test_a_crash_for_want_of_the_gil_names_the_call_and_its_cure(version, code, cure):
    finding = call(version, code).error("invalid-call", SOURCE, mark="gil")
    assert finding["message"] == "PyErr_Clear() was called without the GIL"
    assert cure in finding["help"][1]


@pytest.mark.parametrize("function", ["null_with_gil", "null_needing_no_gil"])
def test_another_null_pointer_stays_a_crash(function):
    assert "null pointer" in call("3.12", f"misuses.{function}()").error("crash")["message"]


@pytest.mark.parametrize("flags", [[], ["--instrument", "none"]], ids=" ".join)
def test_a_fault_in_a_methods_first_instruction_has_its_line(flags):
    call("3.12", "misuses.size_of()", *flags).error("crash", SOURCE, mark="first")


def test_a_read_past_a_number_points_to_its_type():
    finding = call("3.12", "misuses.items_of(float('1.5'))").error("buffer-overflow", SOURCE, mark="type")
    assert "an object of another type" in finding["help"][0]


def test_a_python_line_is_not_told_to_check_its_pointers():
    finding = call("3.12", "print(misuses.unfilled_list()[0])").error("crash")
    assert "null pointer" in finding["message"] and "null" not in " ".join(finding["help"])


def test_a_freed_callback_is_called_so():
    code = """
address = ctypes.cast(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(lambda it: it), ctypes.c_void_p).value
import gc; gc.collect()
ctypes.CDLL(misuses.__file__).call_twice(ctypes.c_void_p(address))"""
    assert "Hold the CFUNCTYPE object" in call("3.12", code).error("use-after-free")["help"][0]


def test_an_overrun_of_an_array_through_ctypes_mentions_views():
    code = """
import numpy
function = ctypes.CDLL(misuses.__file__).sum
function.restype = ctypes.c_double
values = numpy.ones(100)[::-1]
function(values.ctypes.data_as(ctypes.c_void_p), 100)"""
    finding = call("3.12", code, packages=["numpy==2.2.6"]).error("buffer-overflow")
    assert "np.ascontiguousarray" in finding["help"][1]
