import ctypes

name = ctypes.create_string_buffer(b"north pier")
address = ctypes.addressof(name)
name = ctypes.create_string_buffer(b"south pier")
print(ctypes.CDLL(None).strlen(ctypes.c_void_p(address)))
