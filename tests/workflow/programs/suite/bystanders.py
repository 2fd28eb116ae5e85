"""Correct tests that leave blocks behind, so that a scan is wanted while other threads are in the middle of things."""

import ctypes
import os
import socket
import threading
import time

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
OFFSET, LARGE = 24, 1 << 20
addresses, results, threads = [], {}, []
near, far = socket.socketpair()
reader, writer = os.pipe()


def leave_blocks():
    addresses.extend(libc.malloc(100) + OFFSET for _ in range(10))


def start(name, work):
    threads.append(threading.Thread(target=lambda: results.update({name: work()})))
    threads[-1].start()


def test_addresses_are_held_only_by_computed_integers():
    leave_blocks()


def test_transfers_begin():
    start("received", lambda: len(near.recv(8, socket.MSG_WAITALL)))
    start("written", lambda: os.write(writer, bytes(LARGE)))
    far.send(b"half")
    time.sleep(0.2)
    leave_blocks()


def test_transfers_end_whole():
    far.send(b"more")
    left = LARGE
    while left and "written" not in results:
        left -= len(os.read(reader, left))
    for thread in threads:
        thread.join()
    assert results == {"received": 8, "written": LARGE}


def test_blocks_are_freed():
    while addresses:
        libc.free(addresses.pop() - OFFSET)
