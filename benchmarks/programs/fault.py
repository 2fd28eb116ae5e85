"""Prints the clock and at once reads a freed array, in NumPy's own loop or, given `numba`, in compiled code."""

import ctypes
import sys
import time

import numpy as np

total = np.sum
if sys.argv[1] == "numba":
    import numba

    total = numba.njit(lambda values: values.sum())

owner = np.ones(1000)
view = np.frombuffer((ctypes.c_double * owner.size).from_address(owner.ctypes.data))
total(view)  # Compiles before the clock is read.
del owner
print(time.monotonic(), flush=True)
total(view)
