import signal
from pathlib import Path

import pytest

from harness import compile_c

PROGRAMS = Path(__file__).parent / "programs"

# A shell's background job and `nohup` ignore these signals, and so would the programs that tests send them to.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def programs():
    return PROGRAMS


@pytest.fixture
def bugs():
    return compile_c(PROGRAMS / "bugs.c")


@pytest.fixture
def correct():
    return compile_c(PROGRAMS / "correct.c")


@pytest.fixture(params=[[], ["--guard-method", "mprotect"]], ids=["default", "mprotect"])
def method(request):
    return request.param


@pytest.fixture(autouse=True)
def in_programs_folder(monkeypatch):
    monkeypatch.chdir(PROGRAMS)
