import json
import shutil
from pathlib import Path

import pytest

from harness import compile_c, run, unavailable, venv

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(scope="session")
def programs():
    return PROGRAMS


@pytest.fixture(scope="session")
def faults():
    return compile_c(PROGRAMS / "faults.c")


@pytest.fixture(scope="session")
def native():
    return compile_c(PROGRAMS / "suite/native.c", "-shared", "-fPIC", name="libnative.so")


@pytest.fixture(scope="session")
def tool():
    """Finds a program on the PATH."""
    return lambda name: shutil.which(name) or unavailable(f"{name} is not installed")


@pytest.fixture
def browse(tool):
    def visit(scenario, page):
        result = run([venv("3.11", "playwright==1.66.1"), "browse.py", tool("chromium"), scenario, page])
        assert result.status == 0, result.stderr
        return json.loads(result.stdout)

    return visit


@pytest.fixture(autouse=True)
def in_programs(monkeypatch):
    """That makes them own code."""
    monkeypatch.chdir(PROGRAMS)
