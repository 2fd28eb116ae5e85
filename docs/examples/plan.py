from ctypes import CDLL, c_char_p, c_int, c_size_t, c_void_p

lib = CDLL("./libroute.so")
lib.route_new.restype = lib.route_add.restype = c_void_p
lib.route_add.argtypes = [c_void_p, c_char_p]
lib.name_length.argtypes, lib.name_length.restype = [c_void_p, c_int], c_size_t
lib.route_free.argtypes = [c_void_p]

route = lib.route_new()
stops = lib.route_add(route, b"harbour")
for number in range(200):
    lib.route_add(route, b"island %d" % number)
print(lib.name_length(stops, 0))
lib.route_free(route)
