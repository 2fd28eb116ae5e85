"""Released wheels, old and new."""

from pathlib import Path

import pytest

from harness import seamsan, venv

PROGRAMS = Path(__file__).parent / "programs"
SCRIPT = PROGRAMS / "wheels.py"
SETS = {
    "oldest": ("3.8", "numpy==1.19.5"),
    "old": ("3.11", "numpy==1.26.4", "numba==0.58.1", "pyarrow==14.0.2", "onnxruntime==1.18.0", "greenlet==3.0.3"),
    "new": (
        "3.13",
        *["numpy==2.5.5", "numba==0.68.1", "pyarrow==27.0.0", "onnxruntime==1.32.0", "greenlet==3.5.6"],
        *["pandas==3.1.2", "scipy==1.18.1", "scikit-learn==1.10.0"],
    ),
}
BUGS = {
    "numpy_data": ("use-after-free", "a NumPy buffer"),
    "numpy_shape": ("use-after-free", "that was already freed"),
    "arrow": ("use-after-free", "a heap block"),
    "onnx_arena": ("use-after-free", "a heap block"),
    "numba_array": ("buffer-overflow", "just past the end of a Numba array of 64 bytes"),
    "numba_kernel": ("buffer-overflow", "compiled code wrote 8 bytes just past the end of a NumPy buffer"),
    "in_greenlet": ("use-after-free", "a NumPy buffer"),
}
CASES = [(wheels, name) for wheels in SETS for name in BUGS if wheels != "oldest" or name.startswith("numpy")]


@pytest.mark.parametrize(("wheels", "name"), CASES)
def test_a_pool_hides_no_bug_and_the_twin_is_silent(wheels, name, tmp_path):
    interpreter, (kind, message) = venv(*SETS[wheels]), BUGS[name]
    options = {"cwd": PROGRAMS, "env": {"XDG_CACHE_HOME": tmp_path}}
    fixed = seamsan(interpreter, SCRIPT, name, "fixed", **options)
    fixed.assert_clean("done\n")
    assert fixed.unwatched == ""
    assert message in seamsan(interpreter, SCRIPT, name, "bug", **options).error(kind, SCRIPT, mark=name)["message"]
    assert not list(PROGRAMS.rglob("*.nb[ic]"))


def test_importing_the_scientific_stack_is_silent(tmp_path):
    script = tmp_path / "main.py"
    script.write_text("import numba, pandas, pyarrow, scipy.stats, sklearn.ensemble")
    seamsan(venv(*SETS["new"]), script, cwd=tmp_path).assert_clean()


def test_arrows_own_jemalloc_is_diverted():
    code = "import ctypes, pyarrow; ctypes.string_at(pyarrow.allocate_buffer(100).address, 8)"
    result = seamsan(venv(*SETS["old"]), "-c", code, env={"ARROW_DEFAULT_MEMORY_POOL": "jemalloc"})
    result.error("use-after-free")
    assert "jemalloc" not in result.unwatched


def test_onnx_runtimes_arena_is_off_through_its_c_api():
    interpreter, options = venv(*SETS["new"]), {"cwd": PROGRAMS, "flags": ["--leaks", "off"]}
    seamsan(interpreter, SCRIPT, "onnx_c_api", "fixed", **options).assert_clean("done\n")
    seamsan(interpreter, SCRIPT, "onnx_c_api", "bug", **options).error("use-after-free", SCRIPT, mark="onnx_c_api")


def test_a_hunt_finds_an_unset_element():
    result = seamsan(venv(*SETS["new"]), PROGRAMS / "unset.py", action="hunt", cwd=PROGRAMS, timeout=300)
    assert "offset 24" in result.error("uninitialised-read", PROGRAMS / "unset.py")["message"]
