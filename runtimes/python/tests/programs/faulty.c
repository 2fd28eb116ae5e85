/* An extension with the usual mistakes. Each function's last argument says whether to make its mistake. */
#include <Python.h>
#include <pthread.h>

static PyObject *kept;

static PyObject *keep(PyObject *self, PyObject *args) {
    int bug;
    if (!PyArg_ParseTuple(args, "Op", &kept, &bug)) return NULL;
    if (!bug) Py_INCREF(kept);
    Py_RETURN_NONE;
}

static PyObject *kept_type(PyObject *self, PyObject *unused) {
    return PyUnicode_FromString(Py_TYPE(kept)->tp_name); /* @access:borrowed */
}

static PyObject *count_items(PyObject *self, PyObject *args) {
    PyObject *mapping;
    int bug;
    if (!PyArg_ParseTuple(args, "Op", &mapping, &bug)) return NULL;
    PyObject *items = PyDict_Items(mapping); /* @alloc:container */
    Py_ssize_t count = PyList_Size(items);
    if (!bug) Py_DECREF(items);
    return PyLong_FromSsize_t(count);
}

static PyObject *scratch(PyObject *self, PyObject *bug) {
    void *block = PyMem_Malloc(40); /* @alloc:family */
    (bug == Py_True ? PyObject_Free : PyMem_Free)(block); /* @access:family */
    Py_RETURN_NONE;
}

static PyObject *call_back(PyObject *self, PyObject *function) {
    PyObject *result = PyObject_CallFunction(function, NULL);
    Py_XDECREF(result);
    return result ? Py_BuildValue("") : NULL;
}

static void *read_byte(void *address) {
    return (void *)(size_t)*(volatile char *)address; /* @access:worker */
}

static PyObject *read_on_worker(PyObject *self, PyObject *number) {
    void *address = PyLong_AsVoidPtr(number), *byte;
    pthread_t worker;
    Py_BEGIN_ALLOW_THREADS
    pthread_create(&worker, NULL, read_byte, address);
    pthread_join(worker, &byte);
    Py_END_ALLOW_THREADS
    return PyLong_FromVoidPtr(byte);
}

static PyMethodDef methods[] = {
    {"keep", keep, METH_VARARGS},
    {"kept_type", kept_type, METH_NOARGS},
    {"count_items", count_items, METH_VARARGS},
    {"scratch", scratch, METH_O},
    {"call_back", call_back, METH_O},
    {"read_on_worker", read_on_worker, METH_O},
    {NULL},
};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "faulty", NULL, -1, methods};

PyMODINIT_FUNC PyInit_faulty(void) { return PyModule_Create(&module); }
