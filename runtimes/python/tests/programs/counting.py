"""Calls the function of `counts` that the second argument names."""

import contextlib
import importlib
import sys
import types

sys.path.insert(0, sys.argv[1])
counts = importlib.import_module("counts")
LONG_LIVED = types.SimpleNamespace(member=bytearray(10))


def releases():
    item = bytearray(10)
    held = [item]
    counts.releases(item)
    del item
    return len(held[0])


def returns():
    held = [bytearray(10)]
    counts.returns(held)
    return len(held[0])


def stores():
    counts.stores(bytearray(10))
    return counts.length_of_stored()


def packs():
    item = bytearray(10)
    counts.packs(item)
    return [item, item]


def packs_item():
    held = [bytearray(10)]
    counts.packs_item(held)
    return len(held[0])


def releases_value():
    (value,) = counts.moves([bytearray(10)])
    table = {"key": value}
    counts.releases_value(table)
    del value
    return len(table["key"])


def keeps():
    for _ in range(50):
        cycle = []
        cycle.append(cycle)
        counts.keeps(cycle)


def looks_up():
    held = []
    for _ in range(50):
        counts.appends(held, LONG_LIVED.member)
        counts.looks_up(LONG_LIVED)
        counts.looks_up(LONG_LIVED)


def fails():
    with contextlib.suppress(ValueError):
        counts.fails()


def returns_none():
    for _ in range(100_000):
        counts.returns_none()


def returns_hidden():
    held = [eval(sys.argv[4])] * 100
    counts.hide(held[0])
    for _ in range(100_000):
        repr(counts.returns_hidden())


def sums():
    for _ in range(60):
        counts.sums(iter([0, 1, 1, 0]))


def box_dealloc():
    for _ in range(50):
        counts.Box(bytearray(10))


def keeps_registers():
    assert counts.keeps_registers(bytearray(10)) == 7


def without_gil():
    counts.without_gil()  # @access:gil


if sys.argv[3] == "bug":
    counts.bug()
globals()[sys.argv[2]]()
print("done")
