"""Exits just as a daemon thread releases the GIL."""

import _thread
import time

ready = _thread.allocate_lock()
ready.acquire()


def wait():
    ready.release()
    # Long enough for the main thread to ask for the GIL.
    sum(range(10**6))
    time.sleep(100)


_thread.start_new_thread(wait, ())
ready.acquire()
