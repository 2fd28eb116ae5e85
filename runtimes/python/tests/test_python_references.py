"""Wrong reference counts, and the function that is blamed for each."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import cached, compile_c, compile_extension, python, seamsan, venv

PROGRAMS = Path(__file__).parent / "programs"
SCRIPT, EXTENSION = PROGRAMS / "counting.py", PROGRAMS / "counts.c"


@functools.lru_cache(None)
def folder_of_extension(version, source=EXTENSION):
    return compile_extension(python(version), source).parent


def scenario(version, *arguments, **more):
    return seamsan(python(version), SCRIPT, folder_of_extension(version), *arguments, cwd=PROGRAMS, **more)


def assert_blames(finding, function):
    assert next(frame["function"] for frame in finding["stacks"]["blame"] if frame["own"]) == function
    assert function in finding["message"]


@pytest.mark.parametrize("version", ["3.8", "3.11", "3.14"])
@pytest.mark.parametrize(
    ("function", "kind"),
    [
        ("releases", "use-after-free"),
        ("returns", "use-after-free"),
        ("stores", "use-after-free"),
        ("packs", "use-after-free"),
        ("packs_item", "use-after-free"),
        ("releases_value", "use-after-free"),
        ("keeps", "leak"),
        ("looks_up", "leak"),
        ("fails", "leak"),
        ("box_dealloc", "leak"),
    ],
)
def test_the_culprit_is_named_and_its_twin_is_silent(version, function, kind):
    assert_blames(scenario(version, function, "bug").error(kind), function)
    scenario(version, function, "fixed").assert_clean("done\n")


@pytest.mark.parametrize("version", ["3.8", "3.11", "3.14"])
def test_the_interpreters_loop_is_not_taken_for_compiled_code(version):
    assert scenario(version, "packs", "bug").error("use-after-free")["message"].startswith("the interpreter ")


def shelves(version, mistake):
    folder = folder_of_extension(version, PROGRAMS / "shelf.c")
    return seamsan(python(version), "shelves.py", cwd=PROGRAMS, env={"PYTHONPATH": folder, "MISTAKE": mistake})


@pytest.mark.parametrize("version", ["3.8", "3.14"])
@pytest.mark.parametrize(
    ("mistake", "kind"),
    [
        *(
            (f"{it} lacks", "use-after-free")
            for it in ["init", "push", "item", "assign", "label", "add_in_place", "export", "inspect"]
        ),
        *((f"{it} keeps", "leak") for it in ["init", "assign", "dealloc", "compare", "text", "export", "inspect"]),
    ],
)
def test_a_slot_or_method_is_blamed_and_not_the_one_that_stored_the_object(version, mistake, kind):
    assert_blames(shelves(version, mistake).error(kind), mistake.split()[0])


@pytest.mark.parametrize("version", ["3.8", "3.14"])
def test_a_correct_type_is_silent(version):
    shelves(version, "none").assert_clean("done\n")


@pytest.mark.parametrize("flags", [[], ["--instrument", "none"]], ids=" ".join)
def test_a_call_within_the_module_keeps_every_register(flags):
    scenario("3.11", "keeps_registers", "fixed", flags=flags).assert_clean("done\n")


def test_a_module_that_is_not_instrumented_is_followed_too():
    assert_blames(scenario("3.12", "keeps", "bug", flags=["--instrument", "none"]).error("leak"), "keeps")


@pytest.mark.parametrize("version", ["3.8", "3.11"])
def test_the_death_of_none_is_blamed(version):
    assert_blames(scenario(version, "returns_none", "bug").error("invalid-call"), "returns_none")
    scenario(version, "returns_none", "fixed").assert_clean("done\n")


@pytest.mark.parametrize("version", ["3.8", "3.11"])
@pytest.mark.parametrize("value", ["False", "NotImplemented", "...", "float", "7", "bytearray(10)"])
def test_a_stored_object_that_is_returned_without_a_reference_is_blamed(version, value):
    kind = "use-after-free" if value == "bytearray(10)" else "invalid-call"
    assert_blames(scenario(version, "returns_hidden", "bug", value).error(kind), "returns_hidden")
    scenario(version, "returns_hidden", "fixed", value).assert_clean("done\n")


@pytest.mark.parametrize("version", ["3.8", "3.10", "3.11"])
def test_references_that_are_kept_to_small_integers_are_blamed(version):
    assert_blames(scenario(version, "sums", "bug").error("leak"), "sums")
    scenario(version, "sums", "fixed").assert_clean("done\n")


def test_a_distribution_that_drains_none_is_caught_and_can_be_made_own(tmp_path):
    site = tmp_path / "site-packages"
    (site / "tally").mkdir(parents=True)
    (site / "tally/__init__.py").write_text("from counts import *")
    (site / "tally_kit-1.0.dist-info").mkdir()
    (site / "tally_kit-1.0.dist-info/RECORD").write_text("tally/__init__.py,,\ncounts.so,,\n")
    shutil.copy(folder_of_extension("3.11") / "counts.so", site)
    code = "import tally\ntally.bug()\nfor _ in range(100_000): tally.returns_none()"

    def check(*flags):
        result = seamsan(python("3.11"), "-c", code, flags=flags, cwd=tmp_path, env={"PYTHONPATH": site})
        return result.error("invalid-call")

    assert "`None`" in check()["message"]
    for name in ["tally", "tally-kit"]:
        assert "returns_none" in check("--own", name)["message"]


@pytest.mark.parametrize("version", ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14"])
def test_an_allocation_without_the_gil_is_an_invalid_call(version):
    assert (
        "without the GIL"
        in scenario(version, "without_gil", "bug").error("invalid-call", SCRIPT, EXTENSION, mark="gil")["message"]
    )


def test_a_library_that_took_a_lost_object_is_named(tmp_path):
    (tmp_path / "rows.py").write_text("import ujson\nfor n in range(100): ujson.dumps({'field%d' % n: n})")
    finding = seamsan(venv("3.8", "ujson==2.0.2"), "rows.py", cwd=tmp_path).error("leak")
    assert "ujson.cpython" in finding["help"][-1] and not finding["stacks"].get("blame")


@pytest.mark.parametrize(
    ("module", "level", "culprit"),
    [("compiled", "-O2", "keeps"), ("compiled", "-O0", "keeps"), ("bound", "-O2", "dispatcher")],
)
def test_generated_bindings_are_followed(module, level, culprit, tmp_path):
    interpreter = venv("3.12", "cython==3.1.2", "pybind11==2.13.6")
    flags = subprocess.check_output([interpreter, "-m", "pybind11", "--includes"], text=True).split()
    source = PROGRAMS / "bound.cpp" if module == "bound" else tmp_path / "compiled.c"
    if module == "compiled":
        subprocess.run([interpreter, "-m", "cython", "-3", PROGRAMS / "compiled.pyx", "-o", source], check=True)
    extension = compile_c(source, "-shared", "-fPIC", level, *flags, name=f"{module}.so")
    code = f"import {module}\nheld = bytearray(9)\nfor _ in range(10): {module}.keeps(held)"
    result = seamsan(interpreter, "-c", code, cwd=PROGRAMS, env={"PYTHONPATH": extension.parent})
    assert culprit in result.error("leak")["message"]


def build_with_nanobind(interpreter):
    query = "import nanobind, sysconfig; print(nanobind.source_dir(), sysconfig.get_path('include'))"
    sources, include = map(Path, subprocess.check_output([interpreter, "-c", query], text=True).split())
    folders = [include, sources.parent / "include", sources.parent / "ext/robin_map/include"]
    flags = ["-shared", "-fPIC", "-O1", "-std=c++17", "-fvisibility=hidden", *(f"-I{it}" for it in folders)]
    return compile_c(PROGRAMS / "nano.cpp", sources / "nb_combined.cpp", *flags, name="nano.so").parent


def build_with_pyo3(interpreter):
    def build(folder):
        shutil.copytree(PROGRAMS / "oxide", folder)
        env = {**os.environ, "PYO3_PYTHON": str(interpreter), "CARGO_TARGET_DIR": "target"}
        subprocess.run(["cargo", "build", "--quiet"], cwd=folder, env=env, check=True)
        (folder / "target/debug/liboxide.so").rename(folder / "oxide.so")

    return cached("pyo3", [interpreter, *(it.read_text() for it in sorted((PROGRAMS / "oxide").iterdir()))], build)


@pytest.mark.parametrize(
    ("module", "build", "culprit"),
    [("nano", build_with_nanobind, "nb_func_vectorcall"), ("oxide", build_with_pyo3, "keeps")],
)
def test_nanobind_and_pyo3_are_followed(module, build, culprit):
    interpreter = venv("3.12", "nanobind==2.7.0")
    folder = build(interpreter)

    def check(function):
        code = f"import {module}\nheld = bytearray(9)\nfor _ in range(10): {module}.{function}(held)"
        return seamsan(interpreter, "-c", code, cwd=PROGRAMS, env={"PYTHONPATH": folder})

    assert culprit in check("keeps").error("leak")["message"]
    check("lends").assert_clean()
