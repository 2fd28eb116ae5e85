"""Runners for which each test is a process."""

import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import SEAMSAN, compile_c, run, seamsan, unavailable

SOURCE = Path(__file__).parent / "programs/plain.c"
GUILTY = {"use-after-free": {"reads", "reads-in-a-child"}, "leak": {"loses"}}
# The shell hides its child's status and output.
IN_CHILD = "{} 0 2>/dev/null || true"


def tool(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


def configure(folder, tests, *options):
    """Returns the build folder of a CMake project with these tests in a subdirectory."""
    (folder / "sub").mkdir()
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(gauge NONE)\ninclude(CTest)\nadd_subdirectory(sub)\n"
    )
    (folder / "sub/CMakeLists.txt").write_text("".join(f"add_test(NAME {n} COMMAND {c})\n" for n, c in tests.items()))
    subprocess.run([tool("cmake"), "-S", folder, "-B", folder / "build", *options], check=True, capture_output=True)
    return folder / "build"


def test_ctest_fails_each_test_whose_processes_had_an_error(check_suite, tmp_path):
    program, results = compile_c(SOURCE), tmp_path / "results.xml"
    tests = {"opens": program, "reads": f"{program} 0", "loses": f"{program} 1", "fails": "false"}
    build = configure(tmp_path, {**tests, "reads-in-a-child": f'sh -c "{IN_CHILD.format(program)}"'})

    def failures(result):
        return set(re.findall(r"\d+ - (\S+) \(Failed\)", result.stdout))

    check_suite([tool("ctest"), "--test-dir", build, "-j", "3", "--output-junit", results], failures, GUILTY)
    outputs = {test.get("name"): test.findtext("system-out") for test in ElementTree.parse(results).iter("testcase")}
    assert {name for name, text in outputs.items() if "error[use-after-free]" in text} == GUILTY["use-after-free"]
    assert "error[leak]" in outputs["loses"]


def test_meson_does_too(check_suite, tmp_path):
    program = compile_c(SOURCE)
    (tmp_path / "meson.build").write_text(
        f"project('gauge')\ngauge = find_program('{program}')\ntest('opens', gauge)\n"
        "test('reads', gauge, args: '0')\ntest('loses', gauge, args: '1')\ntest('fails', find_program('false'))\n"
        f"test('reads-in-a-child', find_program('sh'), args: ['-c', '{IN_CHILD.format(program)}'])\n"
    )
    subprocess.run([tool("meson"), "setup", "build"], cwd=tmp_path, check=True, capture_output=True)

    def failures(result):
        return set(re.findall(r"(?m)^\d/\d (?:gauge:)?(\S+) +FAIL", result.stdout))

    check_suite([tool("meson"), "test", "-C", tmp_path / "build"], failures, GUILTY)


def test_a_leak_leaves_the_status_of_another_child_alone():
    result = seamsan("sh", "-c", f"{compile_c(SOURCE)} 1; echo status $?", env={"BUG": 1}, cwd=SOURCE.parent)
    assert (result.error("leak")["tests"], result.stdout) == ([], "status 0\n")


@pytest.mark.parametrize("options", ["", "--leak-check=full --error-exitcode=1 --thorough"])
def test_ctest_counts_defects_with_seamsan_as_its_memory_checker(tmp_path, options):
    (tmp_path / "build/bin").mkdir(parents=True)
    program = shutil.copy(compile_c(SOURCE), tmp_path / "build/bin")
    settings = {"COMMAND": SEAMSAN, "TYPE": "Valgrind", "COMMAND_OPTIONS": options}
    tests = {"opens": program, "loses": f"{program} 1", "both": f"{program} 0 1"}
    build = configure(tmp_path, tests, *(f"-DMEMORYCHECK_{name}={value}" for name, value in settings.items()))
    command = [tool("ctest"), "-T", "memcheck"]
    result = run(command, cwd=build, env={"BUG": 1})
    assert re.findall(r"#\d: (\w+) \.+ +Defects: (\d+)", result.stdout) == [("loses", "1"), ("both", "2")]
    assert result.stdout.endswith("Memory Leak - 2\nUninitialized Memory Read - 1\n"), result.stdout
    assert result.status != 0
    result = run(command, cwd=build)
    assert (result.status, result.stdout.endswith("Memory checking results:\n")) == (0, True), result.stdout
