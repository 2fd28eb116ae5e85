import ctypes

libc = ctypes.CDLL(None)
libc.getenv.restype = ctypes.c_char_p
print(libc.atoi(libc.getenv(b"FERRY_DECKS")))
