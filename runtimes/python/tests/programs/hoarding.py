"""Keeps every answer."""

import time

results = []
for _ in range(2000):
    results.append(bytearray(10_000))  # @alloc
    time.sleep(0.001)
