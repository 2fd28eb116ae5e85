import ctypes
import os

import pytest

native = ctypes.CDLL(os.environ["NATIVE"])


@pytest.mark.parametrize("count", range(1, 11))
def test_before(count):
    assert native.sum(count, False) == sum(range(count))


def test_stale():
    assert native.sum(4, True) == 6  # @alloc:stale @free:stale @access:stale


@pytest.mark.parametrize("count", range(1, 10))
def test_after(count):
    assert native.sum(count, False) == sum(range(count))
