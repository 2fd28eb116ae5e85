"""A loop of ctypes calls, with numbers and with pointers to structures."""

import ctypes
import sys


class Point(ctypes.Structure):
    _fields_ = [("x", ctypes.c_double), ("y", ctypes.c_double)]


def main(path: str, rounds: int) -> None:
    library = ctypes.CDLL(path)
    add, dot = library.add, library.dot
    add.argtypes, add.restype = [ctypes.c_int, ctypes.c_int], ctypes.c_int
    dot.argtypes, dot.restype = [ctypes.POINTER(Point)] * 2, ctypes.c_double
    point, count, total = Point(0.5, 2), 0, 0.0
    for _ in range(rounds):
        count = add(count, 1)
        total += dot(point, ctypes.byref(point))
    print(count, total)


main(sys.argv[1], int(sys.argv[2]))
