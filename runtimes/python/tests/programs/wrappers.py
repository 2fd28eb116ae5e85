"""A library whose functions call themselves `depth` times before they do their work."""

import ctypes


def buffer(depth, size):
    return buffer(depth - 1, size) if depth else ctypes.create_string_buffer(size)


def text(depth, number):
    return text(depth - 1, number) if depth else f"text number {number}"


def drop(depth, items):
    return drop(depth - 1, items) if depth else items.clear()
