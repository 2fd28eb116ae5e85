#include <Python.h>

static PyObject *count(PyObject *module, PyObject *text) {
    char *copy = strdup(PyUnicode_AsUTF8(text)); /* @alloc:leak */
    size_t length = strlen(copy);
    if (length > 0) free(copy);
    return PyLong_FromSize_t(length);
}

static PyMethodDef methods[] = {{"count", count, METH_O}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", NULL, -1, methods};

PyMODINIT_FUNC PyInit__core(void) {
    return PyModule_Create(&definition);
}
