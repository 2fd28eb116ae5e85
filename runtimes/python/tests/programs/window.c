// Returns a NumPy array over a local, or a copy of it.
#include <Python.h>
#include <numpy/arrayobject.h>

static PyObject *window(PyObject *module, PyObject *copies) {
    double weights[3] = {0.25, 0.5, 0.25};
    npy_intp length = 3;
    PyObject *array = PyArray_SimpleNewFromData(1, &length, NPY_DOUBLE, weights); // @alloc
    if (PyObject_IsTrue(copies)) Py_SETREF(array, PyArray_NewCopy((PyArrayObject *)array, NPY_CORDER));
    return Py_BuildValue("(Ni)", array, 3);
}

static PyMethodDef methods[] = {{"window", window, METH_O}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "window", NULL, -1, methods};

PyMODINIT_FUNC PyInit_window(void) {
#ifndef FORGETS_IMPORT
    import_array();
#endif
    return PyModule_Create(&definition);
}
