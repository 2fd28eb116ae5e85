"""The project's package is own code wherever it is installed."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, seamsan, venv

SOURCES = Path(__file__).parent / "programs/project"
LEAK = "import tally; tally.count('')"
NOTICE = "this project builds native code, but none was seen as your own"


@pytest.fixture(scope="module")
def tools():
    return venv("3.12", "tox==4.71.1", "setuptools==84.2.1")


def copy_project(folder):
    return Path(shutil.copytree(SOURCES, folder / "the project"))


def install(tools, env, *arguments):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", tools, env], check=True)
    subprocess.run([*uv, "pip", "install", "--python", env / "bin/python", *arguments], check=True)
    return env / "bin/python"


@pytest.fixture(scope="module")
def installed(tools, tmp_path_factory):
    """An interpreter with the package, and the folder from which that was installed."""
    project = copy_project(tmp_path_factory.mktemp("installed"))
    return install(tools, project.parent / "env", project), project


def assert_own_leak(result):
    finding = result.error("leak", SOURCES / "core.c", SOURCES / "src/tally/__init__.py", mark="leak")
    own = [Path(frame["file"]).name for frame in finding["stacks"]["alloc"] if frame["own"]]
    assert own[:2] == ["core.c", "__init__.py"]
    assert NOTICE not in result.unwatched
    return finding


def test_a_package_is_known_by_its_name(installed, tmp_path):
    (tmp_path / "pyproject.toml").write_bytes(b'\xef\xbb\xbf[project]\r\nname = "tally.marks"\r\n')
    assert_own_leak(seamsan(installed[0], "-c", LEAK, cwd=tmp_path))


def test_a_package_is_known_by_the_folder_that_it_came_from(installed):
    python, project = installed
    (project / "docs").mkdir()
    assert_own_leak(seamsan(python, "-c", LEAK, cwd=project / "docs"))


def test_the_python_files_of_the_package_get_the_guards_of_own_code(installed):
    python, project = installed
    result = seamsan(python, "-c", "import tally; tally.read_freed_block()", cwd=project)
    assert result.error("use-after-free", SOURCES / "src/tally/__init__.py", mark="stale")["block"]["guarded"]


def test_another_project_is_told_that_its_code_was_not_seen(installed, tmp_path):
    (tmp_path / "setup.py").write_text("setup(name='other', ext_modules=[])")
    result = seamsan(installed[0], "-c", "import tally; tally.count('one')", cwd=tmp_path)
    result.assert_clean()
    assert NOTICE in result.unwatched


def test_an_editable_install_is_own_from_any_folder_of_the_project(tools, tmp_path):
    project = copy_project(tmp_path)
    python = install(tools, tmp_path / "env", "--editable", project)
    for name in (".git", "tests"):
        (project / name).mkdir()
    assert_own_leak(seamsan(python, "-c", LEAK, cwd=project / "tests"))


def test_a_leak_fails_its_test_under_tox(tools, tmp_path):
    project = copy_project(tmp_path)
    tests = "import tally\ndef test_word(): tally.count('a')\ndef test_empty(): tally.count('')\n"
    (project / "test_tally.py").write_text(tests)
    (project / "tox.ini").write_text(
        f"[testenv]\ndeps = pytest\nset_env = PYTHONPATH = {ROOT / 'python'}\ncommands = pytest -p pytest_seamsan\n"
    )
    result = seamsan(tools, "-m", "tox", "-e", "py", cwd=project, timeout=300)
    result.stderr += result.stdout
    assert "1 failed, 1 passed" in result.stdout, result.stderr
    assert assert_own_leak(result)["tests"] == ["test_tally.py::test_empty"]
