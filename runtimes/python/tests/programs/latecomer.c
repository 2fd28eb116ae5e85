/* An extension whose exit handler, or a thread that this joins, uses Python. */
#include <Python.h>
#include <pthread.h>

static PyObject *callback;

static void *call_back(void *unused) {
    PyGILState_STATE state = PyGILState_Ensure(); /* @access:thread */
    Py_XDECREF(PyObject_CallObject(callback, NULL));
    PyGILState_Release(state);
    return NULL;
}

static void run_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, call_back, NULL);
    pthread_join(thread, NULL);
}

static void call_directly(void) {
    Py_XDECREF(PyObject_CallObject(callback, NULL)); /* @access:handler */
}

static void call_if_alive(void) {
    if (Py_IsInitialized()) call_directly();
}

static PyObject *at_exit(PyObject *module, PyObject *arguments) {
    const char *scenario;
    PyArg_ParseTuple(arguments, "sO", &scenario, &callback);
    Py_INCREF(callback);
    atexit(!strcmp(scenario, "thread") ? run_thread : !strcmp(scenario, "handler") ? call_directly : call_if_alive);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"at_exit", at_exit, METH_VARARGS}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "latecomer", NULL, -1, methods};

PyMODINIT_FUNC PyInit_latecomer(void) {
    return PyModule_Create(&module);
}
