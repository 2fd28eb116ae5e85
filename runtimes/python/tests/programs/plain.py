"""`plain.py FOLDER SCENARIO bug|fixed` runs a scenario that needs only the extension in FOLDER."""

import ctypes
import gc
import importlib
import multiprocessing
import os
import subprocess
import sys
import threading
import time

sys.path.insert(0, sys.argv[1])
faulty = importlib.import_module("faulty")
BUG = sys.argv[3] == "bug"
MAKERS = {
    "str": lambda n: "é" * n,  # @alloc:str
    "float": lambda n: n / 7,  # @alloc:float
    "tuple": lambda n: (n, n),  # @alloc:tuple
    "list": lambda n: [n],  # @alloc:list
    "dict": lambda n: {n: n},  # @alloc:dict
    "int": lambda n: n * 1000,  # @alloc:int
}


def borrowed(kind="str"):
    holder = [MAKERS[kind](9) for _ in range(120)]
    faulty.keep(holder[-1], BUG)
    holder.clear()  # @free:borrowed
    assert faulty.kept_type() == kind  # @access:borrowed


def container():
    for _ in range(500):
        faulty.count_items({1: 2}, BUG)  # @alloc:container


def family():
    faulty.scratch(BUG)  # @alloc:family @access:family


def nested():
    def steps():
        yield faulty.call_back(borrowed)

    thread = threading.Thread(target=faulty.call_back, args=[lambda: next(steps())])
    thread.start()
    thread.join()


def worker():
    buffer = ctypes.create_string_buffer(100)  # @alloc:worker
    address = ctypes.addressof(buffer)
    if BUG:
        del buffer  # @free:worker
    faulty.read_on_worker(address)  # @access:worker


def generated(last_line):
    """Code objects that differ only in their line die, and the next ones take their addresses."""
    for line in range(1, int(last_line) + 1):
        names = {"size": 20}
        exec(compile("\n" * (line - 1) + "made = list(map(bytearray, [size] * 300))", "made.py", "exec"), names)
    address = ctypes.addressof(ctypes.c_char.from_buffer(names["made"][-1]))
    names.clear()
    ctypes.string_at(address, 20)


def callers(last_line):
    """The same function allocates for callers that differ only in their line, or in which dead code they replace."""

    def make():
        return bytearray(20)

    for line in range(1, int(last_line) + 1):
        names = {"make": make}
        exec(compile("\n" * (line - 1) + "made = make()\nmade = make()", "made.py", "exec"), names)
    address = ctypes.addressof(ctypes.c_char.from_buffer(names["made"]))
    names.clear()
    ctypes.string_at(address, 20)


def null():
    ctypes.memset(8 if BUG else ctypes.create_string_buffer(1), 0, 1)  # @access:null


def child(method, target="borrowed"):
    if method == "subprocess":
        subprocess.run([sys.executable, *sys.argv[:2], target, sys.argv[3]], env={}, stdout=subprocess.DEVNULL)
    else:
        process = multiprocessing.get_context(method).Process(target=globals()[target])
        process.start()
        process.join()


class Node:
    def __init__(self):
        self.me, self.data = self, [str(id(self))]


def hold_locals():
    _held = [Node(), {"key": time.time()}, bytearray(600)]
    while True:
        time.sleep(0.001)


def untidy(ending):
    """Leaves what correct programs leave: garbage, frozen objects, interned names, threads and raw addresses."""
    malloc = ctypes.CDLL(None).malloc
    malloc.restype = ctypes.c_void_p
    for _ in range(8):
        threading.Thread(target=hold_locals, daemon=True).start()
    sys.kept = [Node() for _ in range(50)] + [sys.intern(f"name{n}") for n in range(50)]
    os.register_at_fork(before=lambda nodes=[Node() for _ in range(50)]: None)  # noqa: B006, B008
    gc.freeze()
    gc.disable()
    for n in range(50):
        Node(), type(f"Class{n}", (), {}), exec(f"def function{n}(): pass")
    if ending == "abrupt":
        sys.addresses = [malloc(10) for _ in range(20)]
        print("done", flush=True)
        os._exit(0)


if __name__ == "__main__":
    globals()[sys.argv[2]](*sys.argv[4:])
    print("done")
