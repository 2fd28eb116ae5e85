"""How interpreters and their workers end."""

from pathlib import Path

import pytest

from harness import compile_c, python, seamsan

PROGRAMS = Path(__file__).parent / "programs"
MALLOC = "import ctypes\nmalloc = ctypes.CDLL(None).malloc\nmalloc.restype = ctypes.c_void_p\n"
# An extra reference keeps each object from dying with its module, as a cycle through C++ would.
PINNED = """import ctypes
held = [bytearray(50) for _ in range(20)]
for it in held: ctypes.pythonapi.Py_IncRef(ctypes.py_object(it))
"""


@pytest.mark.parametrize("options", [[], ["-X", "dev"]], ids=" ".join)
@pytest.mark.parametrize("version", ["3.8", "3.11", "3.12", "3.14"])
@pytest.mark.parametrize(
    "code", [PINNED, MALLOC + "held = [malloc(64) for _ in range(20)]\n"], ids=["objects", "blocks"]
)
def test_what_a_global_holds_at_the_end_is_no_leak(code, version, options, tmp_path):
    (tmp_path / "main.py").write_text(code)
    seamsan(python(version), *options, "main.py", cwd=tmp_path).assert_clean()
    (tmp_path / "main.py").write_text(code + "del held")
    seamsan(python(version), *options, "main.py", cwd=tmp_path).error("leak")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_ends_after_an_error_in_a_worker(method):
    result = seamsan(python("3.12"), "pooling.py", method, cwd=PROGRAMS, timeout=60)
    result.error("use-after-free", PROGRAMS / "pooling.py")
    assert result.stdout == "012345\n"


@pytest.mark.parametrize("allocator", ["mimalloc", "malloc", "default"])
def test_a_deep_chain_is_released_without_recursion(allocator):
    code = "chain = None\nfor n in range(200_000): chain = (n, [{0: chain}])\ndel chain"
    seamsan(python("3.13"), "-c", code, env={"PYTHONMALLOC": allocator}).assert_clean()


@pytest.mark.parametrize("version", ["3.9", "3.11", "3.13"])
@pytest.mark.parametrize("ending", ["", "raise SystemExit"])
def test_a_call_after_the_interpreter_has_shut_down(version, ending):
    interpreter, source = python(version), PROGRAMS / "latecomer.c"
    include = f"-I{interpreter.parents[1]}/include/python{version}"
    environment = {"PYTHONPATH": compile_c(source, "-shared", "-fPIC", include, name="latecomer.so").parent}
    code = f"import latecomer, sys\nlatecomer.at_exit(sys.argv[1], lambda: [])\n{ending}"
    for scenario in ["thread", "handler"]:
        result = seamsan(interpreter, "-c", code, scenario, cwd=PROGRAMS, env=environment)
        assert "had shut down" in result.error("invalid-call", source, mark=scenario)["message"]
    seamsan(interpreter, "-c", code, "careful", cwd=PROGRAMS, env=environment).assert_clean()
