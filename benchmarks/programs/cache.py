"""Answers requests, and keeps every answer."""

import json

import numpy as np

ANSWERS = {}

for number in range(40_000):
    request = json.loads(json.dumps({"id": number, "weights": list(range(40))}))
    ANSWERS[request["id"]] = np.outer(request["weights"], np.ones(10))
print(len(ANSWERS))
