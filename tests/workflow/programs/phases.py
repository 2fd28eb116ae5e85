"""Loads and frees 60 MB, and then keeps 20 MB from the bottom of a deep stack."""

results = []


def load():
    tables = [bytes(100_000) for _ in range(600)]
    return len(tables)


def descend(depth):
    return descend(depth - 1) if depth else answer()


def answer():
    return bytes(2000)  # @alloc


load()
for _ in range(10_000):
    results.append(descend(80))
    for _ in range(20):
        bytes(2000)
