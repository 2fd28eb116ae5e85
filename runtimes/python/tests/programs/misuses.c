/* Functions that break a rule of the C API, and some that ctypes calls wrongly. */
#include <Python.h>
#include <threads.h>

int clear_error(void *unused) {
    PyErr_Clear(); /* @access:gil */
    return 0;
}

int call_twice(int (*callback)(int)) { return callback(callback(1)); }

double sum(const double *values, int count) {
    double total = 0;
    for (int index = 0; index < count; index++) total += values[index];
    return total;
}

static PyObject *released(PyObject *module, PyObject *unused) {
    Py_BEGIN_ALLOW_THREADS
    clear_error(NULL);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyObject *in_thread(PyObject *module, PyObject *unused) {
    thrd_t thread;
    Py_BEGIN_ALLOW_THREADS
    thrd_create(&thread, clear_error, NULL);
    thrd_join(thread, NULL);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyObject *null_with_gil(PyObject *module, PyObject *unused) { return PyLong_FromLong(PyList_Size(NULL)); }

static PyObject *null_needing_no_gil(PyObject *module, PyObject *unused) {
    Py_BEGIN_ALLOW_THREADS
    PyThread_tss_is_created(NULL);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

/* Its first instruction reads from its argument, which METH_NOARGS makes null. */
static PyObject *size_of(PyObject *module, PyObject *tuple) {
    return PyLong_FromLong(((PyVarObject *)tuple)->ob_size); /* @access:first */
}

static PyObject *items_of(PyObject *module, PyObject *list) {
    return PyLong_FromLong((long)((PyListObject *)list)->ob_item); /* @access:type */
}

static PyObject *unfilled_list(PyObject *module, PyObject *unused) { return PyList_New(3); }

static PyMethodDef methods[] = {
    {"released", released, METH_NOARGS},
    {"in_thread", in_thread, METH_NOARGS},
    {"null_with_gil", null_with_gil, METH_NOARGS},
    {"null_needing_no_gil", null_needing_no_gil, METH_NOARGS},
    {"size_of", size_of, METH_NOARGS},
    {"items_of", items_of, METH_O},
    {"unfilled_list", unfilled_list, METH_NOARGS},
    {NULL},
};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "misuses", NULL, -1, methods};

PyMODINIT_FUNC PyInit_misuses(void) { return PyModule_Create(&definition); }
