"""planted.c for NumPy arrays, with the same arguments. The bad access goes through a view that owns nothing."""

import ctypes
import sys

import numpy as np

overflows, writes = sys.argv[1] == "buffer-overflow", sys.argv[2] == "write"
length, victim, blocks, distance = map(int, sys.argv[3:])
for number in range(1, blocks + 1):
    block = np.empty(length)
    block[0] = 1.5
    if number == victim:
        view = np.frombuffer((ctypes.c_double * (length + 1)).from_address(block.ctypes.data))
        index = length if overflows else length // 2
        if not overflows:
            block = np.empty(0)
            for _ in range(distance):
                np.empty(length)
        if writes:
            view[index] = 1.5
        else:
            item = view[index]
    del block
