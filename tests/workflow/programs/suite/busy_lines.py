"""Each test reads the last of so many freed objects that their line is busy, and they have only short stacks."""

import ctypes

import pytest


def read(address):
    ctypes.string_at(address + 32, 8)


@pytest.fixture
def held():
    return [bytes(300) for _ in range(20_000)]


def test_object_of_a_fixture(held):
    address = id(held[-1])
    held.clear()
    read(address)


def example():
    """
    >>> held = [bytes(300) for _ in range(20_000)]
    >>> address = id(held[-1])
    >>> held.clear()
    >>> read(address)
    """
