/* A library with bugs, which tests install as a package, strip, or call as the user's own. */
#include <Python.h>
#include <dirent.h>

#define OPAQUE __attribute__((noipa))

static const char *borrowed;

OPAQUE static int peek(const char *bytes, long index) { return bytes[index]; }

static PyObject *borrow(PyObject *module, PyObject *bytes) {
    borrowed = PyBytes_AsString(bytes);
    Py_RETURN_NONE;
}

static PyObject *look(PyObject *module, PyObject *unused) { return PyLong_FromLong(peek(borrowed, 0)); }

static PyObject *lose(PyObject *module, PyObject *unused) {
    memset(malloc(5000), 1, 5000);
    Py_RETURN_NONE;
}

static PyObject *overrun(PyObject *module, PyObject *unused) { return PyLong_FromLong(peek(malloc(4096), 4096)); }

static PyObject *list_folder(PyObject *module, PyObject *unused) { return PyBool_FromLong(opendir("/") != NULL); }

OPAQUE static void fill(char *line, int length) {
    for (int i = 0; i < length; i++) ((volatile char *)line)[i] = ' ';
}

static PyObject *smash(PyObject *module, PyObject *unused) {
    char line[16];
    fill(line, 80);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"borrow", borrow, METH_O},
    {"look", look, METH_NOARGS},
    {"lose", lose, METH_NOARGS},
    {"overrun", overrun, METH_NOARGS},
    {"list_folder", list_folder, METH_NOARGS},
    {"smash", smash, METH_NOARGS},
    {NULL},
};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "library", NULL, -1, methods};

PyMODINIT_FUNC PyInit_library(void) { return PyModule_Create(&definition); }
