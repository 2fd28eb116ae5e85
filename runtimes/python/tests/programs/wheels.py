"""`wheels.py SCENARIO bug|fixed` runs a scenario that needs a package."""

import ctypes
import glob
import importlib.util
import sys

import numpy as np

BUG = sys.argv[2] == "bug"


def numpy_data():
    values = np.arange(4.0)  # @alloc:numpy_data
    address = values.ctypes.data
    if BUG:
        del values  # @free:numpy_data
    ctypes.string_at(address, 8)  # @access:numpy_data @access:in_greenlet


def numpy_shape():
    values = np.zeros((2, 3))  # @alloc:numpy_shape
    shape = ctypes.c_size_t.from_address(id(values) + 32).value
    if BUG:
        del values  # @free:numpy_shape
    ctypes.string_at(shape, 8)  # @access:numpy_shape


def arrow():
    import pyarrow

    buffer = pyarrow.allocate_buffer(100)  # @alloc:arrow
    address = buffer.address
    if BUG:
        del buffer  # @free:arrow
    ctypes.string_at(address, 8)  # @access:arrow


def onnx_arena():
    import onnxruntime
    from onnxruntime.datasets import get_example

    session = onnxruntime.InferenceSession(get_example("mul_1.onnx"))
    feed = {"X": onnxruntime.OrtValue.ortvalue_from_numpy(np.ones((3, 2), "f"))}
    outputs = session.run_with_ort_values(None, feed)  # @alloc:onnx_arena
    address = outputs[0].data_ptr()
    if BUG:
        del outputs  # @free:onnx_arena
    ctypes.string_at(address, 8)  # @access:onnx_arena


def onnx_c_api():
    (folder,) = importlib.util.find_spec("onnxruntime").submodule_search_locations
    library, word = ctypes.CDLL(glob.glob(f"{folder}/capi/libonnxruntime.so*")[0]), ctypes.c_size_t
    library.OrtGetApiBase.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.POINTER(word), ctypes.c_int))
    api = library.OrtGetApiBase()[0](10)

    def make(slot, *arguments):
        made = word()
        assert ctypes.CFUNCTYPE(word)(api[slot])(*arguments, ctypes.byref(made)) == 0  # @alloc:onnx_c_api
        return made

    create_env, create_session, run, create_tensor, get_data, get_allocator, release_value = 3, 7, 9, 48, 51, 78, 96
    session = make(create_session, make(create_env, 3, b"test"), f"{folder}/datasets/mul_1.onnx".encode(), None)
    feed = make(create_tensor, make(get_allocator), (word * 2)(3, 2), word(2), 1)
    x, y = (ctypes.byref(ctypes.c_char_p(name)) for name in (b"X", b"Y"))
    output = make(run, session, None, x, ctypes.byref(feed), word(1), y, word(1))  # @alloc:onnx_c_api
    address = make(get_data, output).value
    if BUG:
        ctypes.CFUNCTYPE(None)(api[release_value])(output)  # @free:onnx_c_api
    ctypes.string_at(address, 8)  # @access:onnx_c_api


def numba_array():
    import numba

    @numba.njit(cache=True)
    def squares(count, last):
        table = np.empty(count)  # @alloc:numba_array
        for i in range(last + 1):
            table[i] = i * i  # @access:numba_array
        return table

    assert squares(8, 8 if BUG else 7)[5] == 25  # @alloc:numba_array @access:numba_array


def numba_kernel():
    import numba

    @numba.njit
    def put(values, index):
        values[index] = 1  # @access:numba_kernel

    put(np.zeros(2), 2 if BUG else 1)  # @alloc:numba_kernel @access:numba_kernel


def in_greenlet():
    import greenlet

    def body():
        main.switch()
        numpy_data()  # @access:in_greenlet

    main, task = greenlet.getcurrent(), greenlet.greenlet(body)
    task.switch()
    task.switch()


globals()[sys.argv[1]]()
print("done")
