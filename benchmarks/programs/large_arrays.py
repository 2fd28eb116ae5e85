"""k-means by broadcasting: each step makes temporaries of 0.4 to 10 MB."""

import sys

import numpy as np

points = np.random.default_rng(1).normal(size=(3, 50_000))
centres = points[:, :8].copy()
for _ in range(int(sys.argv[1])):
    distances = ((points[:, None, :] - centres[:, :, None]) ** 2).sum(axis=0)
    nearest = distances.argmin(axis=0)
    centres = np.stack([np.bincount(nearest, weights=axis) for axis in points]) / np.bincount(nearest)
print(centres.round(3))
