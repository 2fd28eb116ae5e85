"""Loads the library that its first argument names, and runs the functions that the others name.

released.json is what seamsan 0.1.0 reported for `first second busy`. Its fingerprints hold the text of these lines.
"""

import ctypes
import sys

sys.path.append("site-packages")
import wrapper

rows = ctypes.CDLL(sys.argv[1])
rows.make.restype = ctypes.c_void_p
rows.fill.argtypes = [ctypes.c_void_p, ctypes.c_int]


def first():
    rows.lose()
    rows.overrun()


def second():
    rows.lose()
    rows.overrun()


def third():
    rows.lose()
    rows.overrun()


def busy():
    for turn in range(20_000):
        row = wrapper.make(rows)
        rows.fill(row, 41 if turn == 15_000 else 40)


for name in sys.argv[2:]:
    globals()[name]()
