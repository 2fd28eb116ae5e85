"""Each `test_holds` allocates a block that is lost after that test's result is out."""

import ctypes
import os

import pytest

native = ctypes.CDLL(os.environ["NATIVE"])


@pytest.fixture
def leaky_teardown():
    yield
    native.lose(1)


@pytest.fixture
def stale_setup():
    native.sum(4, True)


@pytest.mark.parametrize("outcome", ["pass", "skip", "xfail", "fail"])
def test_holds(outcome, record_property):
    record_property("outcome", outcome)
    native.hold()
    if outcome != "pass":
        getattr(pytest, outcome)("its own reason")


def test_forgets():
    native.forget()


def test_teardown(leaky_teardown):
    pass


def test_setup(stale_setup):
    pass


def test_damage():
    native.damage_freed_blocks(5)


@pytest.mark.parametrize("turn", range(3))
def test_after_damage(turn):
    native.damage_freed_blocks(0)
