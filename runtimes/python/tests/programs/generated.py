"""Code that Numba compiles. The arguments are a scenario, and "bug" or "fixed"."""

import sys

import numba
import numpy as np

extra = int(sys.argv[2] == "bug")


@numba.njit
def total(values, count):
    result = 0.0
    for index in range(count):
        result += values[index]  # @access:serial
    return result


@numba.njit(parallel=True)
def fill(values, count):
    for index in numba.prange(count):
        values[index] = index  # @access:parallel


def mark_last(values, count):
    values[count - 1] = 1.0  # @access:gufunc


if sys.argv[1] == "gufunc":
    function = numba.guvectorize(["void(float64[:], int64)"], "(n),()")(mark_last)
else:
    function = total if sys.argv[1] == "serial" else fill
for round in range(3000):
    values = np.zeros(5)  # @alloc:serial @alloc:parallel @alloc:gufunc
    function(values, 5 + extra * (round == 2999))  # @access:serial @access:gufunc
print(values.sum())
