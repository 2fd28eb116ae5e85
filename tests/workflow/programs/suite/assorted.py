import ctypes
import os
import subprocess
import sys

import pytest

native = ctypes.CDLL(os.environ["NATIVE"])


@pytest.fixture
def stale_teardown():
    yield
    native.sum(4, True)


def test_leak():
    native.lose(10)


def test_damage():
    native.damage_kept_block()


@pytest.mark.parametrize("count", [3, 4])
def test_same_line(count):
    native.sum(count, True)


def test_teardown(stale_teardown):
    pass


@pytest.mark.xfail
def test_expected_to_fail():
    assert native.sum(4, True) == 0


def test_child():
    subprocess.run([sys.executable, "-c", "import ctypes, os; ctypes.CDLL(os.environ['NATIVE']).sum(4, True)"])


@pytest.mark.seamsan_known("use-after-free", "leak", reason="fixed upstream")
def test_waived():
    native.lose(10)
    assert native.sum(4, True) == 6


@pytest.mark.seamsan_known("leak")
def test_other_kind_waived():
    native.sum(4, True)


@pytest.mark.seamsan_known("leek")
def test_misspelt_kind():
    pass


def test_crash_by_abort():
    os.abort()


def test_crash():
    native.crash(None)


def test_exit():
    os._exit(3)


def test_thread_starts():
    native.start_polling()


def test_thread_was_not_disturbed():
    assert native.count_interruptions() == 0
    # This needs glibc's handler for the signal that the scan borrows, and itself interrupts the thread.
    os.setuid(os.getuid())


def test_clean():
    assert native.sum(4, False) == 6
