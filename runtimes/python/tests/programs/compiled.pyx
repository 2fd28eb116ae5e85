# Keeps a reference to its argument.
from cpython.ref cimport Py_INCREF


def keeps(item):
    Py_INCREF(item)
