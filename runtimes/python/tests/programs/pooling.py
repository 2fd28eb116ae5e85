"""One task of a pool reads a freed buffer."""

import ctypes
import multiprocessing
import sys


def task(number):
    buffer = ctypes.create_string_buffer(b"the text of task %d" % number)  # @alloc
    address = ctypes.addressof(buffer)
    if number == 3:
        del buffer  # @free
    return ctypes.string_at(address)[-1:].decode()  # @access


if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        print("".join(pool.map(task, range(6))))
