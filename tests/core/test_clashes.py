"""Libraries that can't share a process as they were loaded, and duplicate symbols that do no harm."""

import shutil
import sys

import pytest

from harness import compile_c, conda, run, seamsan, venv


@pytest.fixture
def library(programs):
    def build(entry, version, *flags):
        options = ["-shared", "-fPIC", f"-DENTRY={entry}", f"-DVERSION={version}", *flags]
        return compile_c(programs / "clashes/library.c", *options, name=f"lib{entry}.so")

    return build


@pytest.fixture
def load(programs):
    return lambda *arguments: seamsan(compile_c(programs / "clashes/loading.c"), *arguments)


@pytest.mark.parametrize(("flags", "evidence"), [([], "with 16 bytes (flags, name)"), (["-s"], "different code")])
def test_a_crash_in_another_librarys_copy_is_a_clash(library, load, flags, evidence):
    first, second = library("first", 1, *flags), library("second", 2, *flags)
    load("local", first, second).assert_clean("104\n")
    result = load("global", first, second)
    error = result.error("library-clash")
    assert error["message"] == "libsecond.so calls the `codec_initial` of libfirst.so in place of its own"
    assert evidence in result.stderr and "Load libfirst.so with RTLD_LOCAL" in result.stderr
    assert "/* the first */" in result.stderr and "libfirst.so loaded here" in result.stderr


@pytest.mark.parametrize("flags", [[], ["-s"], ["-O0"]], ids=["same", "stripped", "unoptimised"])
def test_an_ordinary_crash_beside_harmless_duplicates_stays_a_crash(library, load, flags):
    first, second = library("first", 2, *flags), library("second", 2)
    load("global", first, second).assert_clean("104\n")
    load("global", first, second, "null").error("crash")


@pytest.mark.parametrize(
    ("flags", "evidence"),
    [
        (["-DWITH_TABLE", "-s"], "256 bytes in libsecond.so, and 16 bytes"),
        (["-DWITH_LEVEL"], "`float` in libsecond.so"),
    ],
)
def test_a_variable_of_another_size_or_type_needs_no_crash(library, load, flags, evidence):
    result = load("global", library("first", 1, *flags), library("second", 2, *flags))
    result.error("library-clash")
    assert evidence in result.stderr
    load("global", library("first", 2, *flags), library("second", 2, *flags)).assert_clean()


@pytest.fixture
def bundle(library, programs, tmp_path):
    """A module that brings its own libcoder.so."""

    def build(name, version):
        folder = tmp_path / name
        folder.mkdir()
        codec = shutil.copy(library("coder", version, "-Wl,-soname,libcoder.so"), folder)
        (folder / "user.c").write_text(f"int coder(const char *); int {name}(const char *it) {{ return coder(it); }}")
        link = ["cc", "-shared", "-fPIC", "user.c", codec, "-Wl,-rpath,$ORIGIN", "-o", f"lib{name}.so"]
        assert run(link, cwd=folder).status == 0
        return folder / f"lib{name}.so"

    return build


@pytest.mark.parametrize("version", [1, 2])
def test_different_libraries_with_one_soname_are_a_note(bundle, load, version):
    result = load("local", bundle("first", 1), bundle("second", version))
    result.assert_clean("104\n")
    assert ("first/libcoder.so in place of " in result.stderr and "second/libcoder.so" in result.stderr) == (
        version == 2
    )


def test_a_second_openmp_runtime_is_named_with_its_package(tmp_path):
    runtime = conda("llvm-openmp=18") / "lib/libomp.so"
    other = shutil.copy(runtime, tmp_path / "libiomp5.so")
    code = "import ctypes, sys\nfor path in sys.argv[1:]: ctypes.CDLL(path).omp_get_max_threads()"
    error = seamsan(sys.executable, "-c", code, runtime, other).error("library-clash")
    assert "libomp.so (llvm-openmp 18" in error["message"] and "libiomp5.so" in error["message"]


def test_a_module_for_a_newer_numpy_is_blamed_and_not_numpy(tmp_path):
    python = venv("3.12", "pandas==3.0.4", "numpy==2.3.5")
    (tmp_path / "main.py").write_text("import pandas\npandas.Timedelta(36, unit='h')  # @access")
    error = seamsan(python, "main.py", cwd=tmp_path).error("library-clash", tmp_path / "main.py")
    assert "(pandas 3.0.4) was built for a newer NumPy, and runs on numpy 2.3.5" in error["message"]
