"""Prints whether an element that was never set is zero."""

import numpy as np

print(np.empty(5, np.int64)[3] == 0)  # @alloc
