"""A ctypes pointer that outlives its buffer. Run plainly, this prints a wrong length or the right one by luck."""

import ctypes

libc = ctypes.CDLL(None)
libc.strlen.argtypes = [ctypes.c_void_p]


def address_of_copy(text: str) -> int:
    buffer = ctypes.create_string_buffer(text.encode())
    address = ctypes.addressof(buffer)
    del buffer
    return address


greeting = address_of_copy("hello from the other side")
print(libc.strlen(greeting))
