import ctypes

old = ctypes.CDLL("./libold.so", ctypes.RTLD_GLOBAL)
new = ctypes.CDLL("./libnew.so")
print(new.cents(5))
