import ctypes

lib = ctypes.CDLL("./libknots.so")
lib.to_knots.argtypes = [ctypes.c_float]
lib.to_knots.restype = ctypes.c_double
print(lib.to_knots(10))
