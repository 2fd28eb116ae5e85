import ctypes

libc = ctypes.CDLL(None)
libc.strdup.restype = ctypes.c_void_p
for _ in range(100):
    text = ctypes.c_char_p(libc.strdup(b"one ticket"))
