import ctypes

depths = (ctypes.c_double * 6)()
copy = (ctypes.c_float * 6)()
ctypes.memmove(copy, depths, ctypes.sizeof(depths))
