"""Threads without a GIL share containers and strings, before and after a stretch with one thread."""

import gc
import json
import re
import zlib
from concurrent.futures import ThreadPoolExecutor

SHELF = {number: f"made early {number}" for number in range(256)}


def work(worker: int) -> int:
    total = 0
    for number in range(20_000):
        place = (number * 7 + worker) % len(SHELF)
        total += bool(re.match(r"\w+ \w+", SHELF[place]))
        SHELF[place] = json.loads(json.dumps([f"made by {worker}", number / 3]))[0]
        if number % 5000 == 0:
            total += len(zlib.decompress(zlib.compress(bytes(number))))
            gc.collect()
    return total


for _ in range(2):
    print(work(0))
    with ThreadPoolExecutor(6) as pool:
        print(sum(pool.map(work, range(6))))
