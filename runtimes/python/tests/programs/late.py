"""Bugs that come after many other tests and many correct uses, and programs that stretch the interpreter."""

import ctypes
import json
import os
import sys
import tracemalloc

sys.path.insert(0, sys.argv[1])
import wrappers  # noqa: E402

BUG = sys.argv[3] == "bug"


def other_tests():
    for number in range(1000):
        source = f"rows = [bytearray(n) for n in range(1, 9)]; names = [str(n * {number}) for n in range(9)]"
        exec(compile(source, os.path.abspath(f"test_{number}.py"), "exec"), {})


def peek(address):
    return ctypes.c_char.from_address(address).value  # @access:wrapped @access:returning


def use_data(is_bad):
    data = bytearray(b"x" * 200)  # @alloc:returning
    address = ctypes.addressof(ctypes.c_char.from_buffer(data))
    json.dumps([{"work": number} for number in range(30)])
    if is_bad:
        del data  # @free:returning
    peek(address)  # @access:returning


def returning():
    other_tests()
    for number in range(201):
        use_data(BUG and number == 200)


def wrapped():
    for _ in range(5000):
        wrappers.buffer(40, 64)
    buffer = wrappers.buffer(40, 64)  # @alloc:wrapped
    address = ctypes.addressof(buffer)
    if BUG:
        del buffer  # @free:wrapped
    peek(address)  # @access:wrapped


def pooled():
    for number in range(20000):
        text = wrappers.text(40, number)  # @alloc:pooled
        address = id(text)
        if BUG or number < 19999:
            wrappers.drop(40, [text, text := None])  # @free:pooled
    ctypes.string_at(address, 16)  # @access:pooled


def leaks():
    lose = ctypes.pythonapi.Py_IncRef if BUG else len
    box = ctypes.py_object if BUG else str
    for number in range(300):
        lose(box(wrappers.text(3, number)))
    for number in range(600):
        lose(box(wrappers.text(3, number)))
    for number in range(900):
        lose(box(wrappers.text(3, number)))


def nested():
    from xxsubtype import spamdict, spamlist

    for wrap in (lambda inner: spamlist([inner]), lambda inner: spamdict(inner=inner)):
        nest = None
        for _ in range(150_000):
            nest = wrap(nest)
        del nest


def traced():
    names = {}
    exec("def huge():\n" + "".join(f" v{number} = 1\n" for number in range(66_000)), names)
    for _ in range(6):
        tracemalloc.start()
        names["row"] = [0] * 9
        names["huge"]()
        tracemalloc.stop()


globals()[sys.argv[2]]()
print("done")
