"""Runs the function that its argument names. Each keeps what it makes, with or without a limit."""

import collections
import functools
import logging.handlers
import os
import queue
import subprocess
import sys

COUNT = 6000
kept = []


def page(number):
    return bytes(2000 + number % 8)  # @alloc


def fill(add, count=COUNT):
    for number in range(count):
        add(page(number))


def in_global():
    fill(kept.append)


def around_snapshot():
    for turn in range(3):
        if turn == 2:
            subprocess.run([sys.argv[2], "snapshot", str(os.getpid())], stderr=sys.stdout)
        fill(kept.append)


def in_local():
    rows = []
    for number in range(COUNT):
        rows.append(page(number))


def in_attribute():
    class Job:
        __slots__ = ("rows",)

    job = Job()
    job.rows = {}
    for number in range(COUNT):
        job.rows[number] = page(number)


def in_expression():
    return [page(number) for number in range(COUNT)]


def in_cache(limit=100_000):
    cached = functools.lru_cache(maxsize=limit)(page)
    for number in range(COUNT):
        cached(number)


def in_deque(limit=100_000):
    recent = collections.deque(maxlen=limit)
    fill(recent.append)


def in_queue(limit=100_000):
    jobs = queue.Queue(limit or 0)
    fill(jobs.put)


def in_asyncio_queue():
    import asyncio

    async def produce():
        jobs = asyncio.Queue(10_000)
        fill(jobs.put_nowait)

    asyncio.run(produce())


def in_log_buffer():
    handler = logging.handlers.BufferingHandler(100_000)
    vars(handler)  # From now on its attributes lie in a dictionary.
    fill(handler.emit)


def in_cachetools():
    import cachetools

    cache = cachetools.TTLCache(100_000, ttl=600) if "TTLCache" in sys.argv else cachetools.LRUCache(100_000)
    for number in range(5 * COUNT):
        cache[f"{number:200}"] = page(number)


def after_imports():
    for name in ["asyncio", "email.parser", "unittest"]:
        __import__(name)
    for _ in range(4):
        fill(kept.append)


# To tell these two from a container that fills, the blocks must be seen to rise, and then gain half as much again.
def in_cached_list():
    registry = functools.lru_cache(maxsize=8)(list)
    fill(lambda made: registry().append(made), 5 * COUNT)


def in_lists_of_deque():
    groups = collections.deque(([] for _ in range(5)), maxlen=100)
    fill(lambda made: groups[len(made) % 5].append(made), 5 * COUNT)


globals()[sys.argv[1]](*([None] if "unlimited" in sys.argv else []))
