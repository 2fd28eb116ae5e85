"""Each function makes a call whose declaration is wrong, or right if `fixed` is set."""

import ctypes
import sys
from ctypes import CFUNCTYPE, POINTER, Structure, byref, c_double, c_float, c_int, c_int64, c_size_t, c_void_p

lib = ctypes.CDLL(sys.argv[1])


def declare(name, result, *arguments):
    function = lib[name]
    function.restype, function.argtypes = result, arguments
    return function


def structure(name, **fields):
    return type(name, (Structure,), {"_fields_": list(fields.items())})


def argument(fixed):
    to_metres = declare("to_metres", c_double, c_double if fixed else c_float, c_int)
    print(to_metres(2, 1))  # @access:argument


def missing(fixed):
    print(lib.tiles_across(*[100, 10, 5][: 2 + fixed]))  # @access:missing


def size(fixed):
    for count in [8192, 9 << 30]:
        print(lib.blocks_in(c_int64(count) if fixed else count))  # @access:size


def on_stack(fixed):
    total_of = declare("total_of", c_int64, *[c_int] * 6, c_int64 if fixed else c_int)
    print(total_of(1, 2, 3, 4, 5, 6, 7))  # @access:on_stack


def result(fixed):
    archive_size = declare("archive_size", c_int64 if fixed else c_int, c_int)
    archive_size(5)
    size = archive_size(5)  # @access:result
    print(size)


def wide(fixed):
    find_station = declare("find_station", c_int if fixed else c_int64, c_int)
    print(find_station(3))
    print(find_station(0) < 0)  # @access:wide


def output(fixed):
    count = (c_size_t if fixed else c_int)()
    lib.count_stations(byref(count))  # @access:output
    print(count.value)


def field(fixed):
    it = structure("Sounding", taken_at=c_int64, station=c_int, depth=c_float if fixed else c_int)()
    lib.fill_in(byref(it))  # @access:field
    print(it.depth)


def short(fixed):
    it = structure("Sounding", taken_at=c_int64, **({"station": c_int, "depth": c_float} if fixed else {}))()
    declare("fill_in", None, POINTER(type(it)))(it)  # @access:short
    print(it.taken_at)


def by_value(fixed):
    real = c_double if fixed else c_float
    point = structure("Point", east=real, north=real)
    print(declare("product_of", c_double, point)(point(2, 3)))  # @access:by_value


def large_result(fixed):
    profile = structure("Profile", depths=c_double * 8)
    declare("level_profile", profile if fixed else None, c_double)(1)  # @access:large_result


def callback(fixed):
    depth_at = CFUNCTYPE(c_double, c_double if fixed else c_int)(lambda place: place * 2)
    print(declare("sum_over", c_double, c_void_p, c_int)(depth_at, 4))  # @access:callback


def callback_value(fixed):
    report = CFUNCTYPE(None, c_int64 if fixed else c_int)(print)
    lib.report_size(report, 0)
    lib.report_size(report, 5)  # @access:callback_value


def array(fixed):
    import numpy as np

    deepest = declare("deepest", c_double, POINTER(c_double), c_size_t)
    for dtype in [np.float64, np.float64 if fixed else np.int64]:
        print(deepest(np.arange(4, dtype=dtype).ctypes.data_as(POINTER(c_double)), 4))  # @access:array


def handle(fixed):
    if fixed:
        lib.chart_new.restype = c_void_p
    chart = lib.chart_new()  # @access:handle
    print(lib.chart_add(c_void_p(chart)))  # @detected:handle
    lib.chart_free(c_void_p(chart))


def address(fixed):
    chart = ctypes.create_string_buffer(32)
    print(lib.chart_add(chart if fixed else ctypes.addressof(chart)))  # @access:address


def loose(_):
    """None of these changes a value that is used."""

    def call(function, *arguments):
        return function(*arguments)

    print(lib.tiles_down(100, 10), lib.blocks_in(8192), lib.archive_size(0))
    call(lib.to_metres, c_double(2), 1)
    if not lib.unit_name():
        raise SystemExit("no name")
    print(declare("product_of", c_double, c_double, c_double)(2, 3))
    old = structure("Settings", version=c_int, scale=c_int)(1, 50)
    print(lib.scale_of(byref(old)))
    lib.fill_in(ctypes.create_string_buffer(16))
    deepest = declare("deepest", c_double, POINTER(c_double), c_int)
    print(deepest(None, 0), deepest(ctypes.cast((c_int64 * 2)(), POINTER(c_double)), 2))
    try:
        deepest((c_float * 2)(), 2)
    except ctypes.ArgumentError:
        print("refused")
    print(ctypes.CDLL(None).snprintf(None, 0, b"%g %d", c_double(1.5), 10))


for name in sys.argv[3:]:
    globals()[name](sys.argv[2] == "fixed")
