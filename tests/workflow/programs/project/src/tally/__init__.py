import ctypes

from tally import _core

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p


def count(text):
    return _core.count(text)  # @alloc:leak


def read_freed_block():
    """The site has had far more blocks by then than a library's would get guards for."""
    for number in range(100):
        block = ctypes.c_void_p(libc.malloc(40))  # @alloc:stale
        libc.free(block)
        if number == 90:
            print(ctypes.c_char.from_address(block.value).value)  # @access:stale
