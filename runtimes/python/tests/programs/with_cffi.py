"""Each function makes a call whose declaration is wrong, or right if `fixed` is set."""

import sys

import cffi


def load(source):
    ffi = cffi.FFI()
    ffi.cdef(source)
    return ffi, ffi.dlopen(sys.argv[1])


def argument(fixed):
    _, lib = load(f"double to_metres({'double' if fixed else 'float'}, int);")
    print(lib.to_metres(2, 1))  # @access:argument


def field(fixed):
    last = "int station; float depth;" if fixed else "float depth; int station;"
    ffi, lib = load(f"struct sounding {{ long taken_at; {last} }}; void fill_in(struct sounding *);")
    it = ffi.new("struct sounding *")
    lib.fill_in(it)  # @access:field
    print(it.depth)


def callback(fixed):
    real = "double" if fixed else "float"
    ffi, lib = load(f"double sum_over({real} (*)({real}), int);")
    depth_at = ffi.callback(f"{real}({real})", lambda place: place * 2)
    print(lib.sum_over(depth_at, 4))  # @access:callback


def array(fixed):
    import numpy as np

    ffi, lib = load("double deepest(const double *, size_t);")
    depths = np.arange(4, dtype=np.float64 if fixed else np.float32)
    print(lib.deepest(ffi.from_buffer("double[]", depths), 2))  # @access:array


for name in sys.argv[3:]:
    globals()[name](sys.argv[2] == "fixed")
