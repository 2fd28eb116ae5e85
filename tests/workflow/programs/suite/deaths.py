import ctypes
import os
import signal
import sys
import warnings

import pytest

native = ctypes.CDLL(os.environ["NATIVE"])
START = os.getcwd()


@pytest.fixture
def crashing_teardown():
    yield
    native.crash(None)


def test_passes(record_property):
    record_property("odd", object())
    warnings.warn("before any crash", stacklevel=1)


def test_fails():
    print("its output")
    assert sys.maxsize == 0


def test_skips():
    pytest.skip("its reason")


def test_leaks():
    native.lose(1)


def test_crashes(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LEFT_BEHIND", "1")
    signal.setitimer(signal.ITIMER_REAL, 100)
    native.crash(None)


def test_finds_the_process_as_it_began():
    assert (os.getcwd(), signal.getitimer(signal.ITIMER_REAL)) == (START, (0, 0))
    assert not {"LEFT_BEHIND", "SEAMSAN_RESTARTED"} & set(os.environ)
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == set()


def test_aborts():
    os.abort()


def test_exits():
    os._exit(0)


def test_child_exits():
    child = os.fork() or os._exit(7)
    assert os.WEXITSTATUS(os.waitpid(child, 0)[1]) == 7


def test_crashes_in_teardown(crashing_teardown):
    pass
