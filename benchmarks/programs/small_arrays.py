"""A Kalman filter: each step makes about twenty arrays of at most 16 numbers."""

import sys

import numpy as np

motion = np.eye(4) + 0.1 * np.eye(4, k=2)
sensor = np.eye(2, 4)
drift, noise = 0.01 * np.eye(4), 0.5 * np.eye(2)
state, spread = np.zeros(4), np.eye(4)
for reading in np.random.default_rng(1).normal(5, 1, (int(sys.argv[1]), 2)):
    state, spread = motion @ state, motion @ spread @ motion.T + drift
    gain = spread @ sensor.T @ np.linalg.inv(sensor @ spread @ sensor.T + noise)
    state = state + gain @ (reading - sensor @ state)
    spread = spread - gain @ sensor @ spread
print(state.round(3))
