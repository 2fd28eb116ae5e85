"""Starts up as an analysis script does, and stops there."""

import numba
import pandas

print(numba.__version__, pandas.__version__)
