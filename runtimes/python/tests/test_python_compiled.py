"""Code that Numba and Cython make, and an extension's arrays over its own stack."""

import subprocess
from pathlib import Path

import pytest

from harness import compile_c, seamsan, venv

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def python(monkeypatch):
    monkeypatch.chdir(PROGRAMS)
    return venv("3.12", "numpy==2.2.6", "numba==0.61.2", "cython==3.0.11")


def headers(python):
    query = "import numpy, sysconfig; print(numpy.get_include(), sysconfig.get_path('include'))"
    return [f"-I{folder}" for folder in subprocess.check_output([python, "-c", query], text=True).split()]


@pytest.mark.parametrize(("name", "output"), [("serial", "0.0\n"), ("parallel", "10.0\n"), ("gufunc", "1.0\n")])
def test_an_index_of_numbas_is_checked_at_a_busy_site(python, name, output):
    env = {"NUMBA_NUM_THREADS": 2, "NUMBA_THREADING_LAYER": "workqueue"}
    seamsan(python, "generated.py", name, "bug", env=env).error("buffer-overflow", "generated.py", mark=name)
    seamsan(python, "generated.py", name, "fixed", env=env).assert_clean(output)


def test_an_array_over_a_returned_frame_fails_when_it_is_used(python):
    module = compile_c(PROGRAMS / "window.c", "-shared", "-fPIC", *headers(python), name="window.so")

    def use(script):
        return seamsan(python, "-c", f"from window import window; {script}", env={"PYTHONPATH": module.parent})

    use("print(window(False)[0].tolist())").error("use-after-return", "window.c")
    use("print(window(False)[1])").assert_clean("3\n")
    use("print(window(True)[0].sum())").assert_clean("1.0\n")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_module_that_never_imported_numpys_table_is_told_to(python, level):
    flags = ["-shared", "-fPIC", "-DFORGETS_IMPORT", level, *headers(python)]
    module = compile_c(PROGRAMS / "window.c", *flags, name="window.so")
    result = seamsan(python, "-c", "from window import window; window(True)", env={"PYTHONPATH": module.parent})
    assert "Call import_array()" in result.error("crash")["help"][0]


def test_cythons_frames_show_the_pyx_line_and_leave_the_fingerprint_alone(python, tmp_path):
    (tmp_path / "last.pyx").write_text("def last(list items):\n    return items[len(items) - 4]\n")
    directives = ["-X", "wraparound=False", "-X", "boundscheck=False"]
    subprocess.run([python, "-m", "cython", "-3", *directives, "last.pyx"], cwd=tmp_path, check=True)
    module = compile_c(tmp_path / "last.c", "-shared", "-fPIC", *headers(python), name="last.so")

    def check(*flags):
        script = "import last; last.last([1, 2, 3])"
        return seamsan(python, "-c", script, flags=flags, cwd=tmp_path, env={"PYTHONPATH": module.parent})

    result = check("--print-suppressions")
    source, compiled = result.error("buffer-underflow")["stacks"]["access"][:2]
    assert (source["language"], source["function"], source["line"], source["own"]) == ("cython", "last", 2, True)
    assert "--> last.pyx:2" in result.stderr
    assert f"access: {compiled['function']}" in result.stderr
