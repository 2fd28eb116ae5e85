"""Each bug reads a freed object from a line that has made so many that they have only short stacks."""

import ctypes

import pytest


def read(address):
    ctypes.string_at(address + 32, 8)


@pytest.fixture
def held():
    return [bytes(300) for _ in range(20_000)][-1:]


def test_object_of_a_fixture(held):
    address = id(held[-1])
    held.clear()
    read(address)


ADDRESSES = []


def test_that_leaves_an_address(held):
    ADDRESSES.append(id(held[-1]))


def test_object_that_the_runner_freed():
    read(ADDRESSES[0])


def example():
    """
    >>> held = [bytes(300) for _ in range(20_000)]
    >>> address = id(held[-1])
    >>> held.clear()
    >>> read(address)
    """
