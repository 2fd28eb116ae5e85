"""A pytest plug-in that uses blocks correctly in every test, and misreads one in each of the last tests.

PLANTED_LIBRARY names the built planted_in_suite.c. The tests that got a bug are written to the file PLANTED_LOG.
"""

from __future__ import annotations

import ctypes
import itertools
import json
import os
from typing import Any

import numpy as np

# A multiple of 16, so that the byte past the end is not padding.
SIZE = 160
LOOP = 200
TRIALS = 20
# Each leaves the block's address in `address`. A `del` frees the first two.
SUBJECTS = {
    "NumPy buffer": ("block = np.zeros(SIZE, np.uint8); address = block.ctypes.data", "del block"),
    "bytearray": ("block = bytearray(SIZE - 1); address = address_of(block)", "del block"),
    "malloc in own C": ("address = native.make(SIZE)", "native.release(address)"),
}
BUGS = ["read after free", "read past the end"]
LINES = ["a new line", "a line that every test runs", "a loop's 200th block, in every test"]
TEMPLATE = """
def use(bug, count):
    for number in range(1, count + 1):
        {make}
        if bug == "read past the end" and number == count:
            native.peek(address + SIZE)
        {free}
        if bug == "read after free" and number == count:
            native.peek(address + SIZE // 2)
"""

native = ctypes.CDLL(os.environ["PLANTED_LIBRARY"])
native.make.restype = ctypes.c_void_p
native.release.argtypes = native.peek.argtypes = [ctypes.c_void_p]
plans: dict[str, tuple[str, str, str]] = {}
serial_numbers = itertools.count()


def address_of(data: bytearray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(data))


def new_lines(subject: str) -> Any:
    make, free = SUBJECTS[subject]
    names = {"np": np, "native": native, "address_of": address_of, "SIZE": SIZE}
    path = os.path.abspath(f"planted_{next(serial_numbers)}.py")
    exec(compile(TEMPLATE.format(make=make, free=free), path, "exec"), names)
    return names["use"]


shared = {(subject, line): new_lines(subject) for subject in SUBJECTS for line in LINES[1:]}


def pytest_collection_finish(session: Any) -> None:
    trials = list(itertools.product(SUBJECTS, BUGS, LINES)) * TRIALS
    plain = [item.nodeid for item in session.items if not any(item.iter_markers("skip"))]
    plans.update(zip(reversed(plain), trials))


def pytest_runtest_call(item: Any) -> None:
    subject, bug, line = plans.get(item.nodeid, ("", "", ""))
    for key, use in shared.items():
        use(bug if key == (subject, line) else "", 1 if key[1] == LINES[1] else LOOP)
    if line == LINES[0]:
        new_lines(subject)(bug, 1)
    if bug:
        with open(os.environ["PLANTED_LOG"], "a") as log:
            print(json.dumps([item.nodeid, subject, bug, line]), file=log)
