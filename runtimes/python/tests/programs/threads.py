"""A thread that has run for a while reads a buffer after its owner has gone."""

import ctypes
import threading


def work():
    sum(len(str(number)) for number in range(10_000))
    buffer = ctypes.create_string_buffer(1000)  # @alloc
    address = ctypes.addressof(buffer)
    del buffer  # @free
    return ctypes.c_long.from_address(address).value  # @access


thread = threading.Thread(target=work)
thread.start()
thread.join()
