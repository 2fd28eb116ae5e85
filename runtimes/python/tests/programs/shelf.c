/* A type with many slots. MISTAKE names a function, and whether it lacks a reference or keeps one. */
#include <Python.h>

static int is_mistake(const char *function, const char *kind) {
    char name[40];
    snprintf(name, sizeof name, "%s %s", function, kind);
    return !strcmp(getenv("MISTAKE"), name);
}

#define TAKE(object) do { if (!is_mistake(__func__, "lacks")) Py_INCREF(object); } while (0)
#define DROP(object) do { if (!is_mistake(__func__, "keeps")) Py_XDECREF(object); } while (0)

typedef struct {
    PyObject_HEAD PyObject *label, **things;
    int count;
} Shelf;

static int init(Shelf *shelf, PyObject *arguments, PyObject *keywords) {
    PyObject *old = shelf->label;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O", (char *[]){"label", NULL}, &shelf->label)) return -1;
    TAKE(shelf->label);
    DROP(old);
    if (!shelf->things) shelf->things = PyMem_Calloc(8, sizeof *shelf->things);
    return 0;
}

static void dealloc(Shelf *shelf) {
    Py_XDECREF(shelf->label);
    for (int i = 0; i < shelf->count; i++) DROP(shelf->things[i]);
    PyMem_Free(shelf->things);
    Py_TYPE(shelf)->tp_free(shelf);
}

static PyObject *push(Shelf *shelf, PyObject *thing) {
    shelf->things[shelf->count++] = thing;
    TAKE(thing);
    Py_RETURN_NONE;
}

static PyObject *item(Shelf *shelf, Py_ssize_t index) {
    TAKE(shelf->things[index]);
    return shelf->things[index];
}

static int assign(Shelf *shelf, Py_ssize_t index, PyObject *thing) {
    TAKE(thing);
    DROP(shelf->things[index]);
    shelf->things[index] = thing;
    return 0;
}

static PyObject *label(Shelf *shelf, void *unused) {
    TAKE(shelf->label);
    return shelf->label;
}

static PyObject *add_in_place(PyObject *shelf, PyObject *other) {
    TAKE(shelf);
    return shelf;
}

static PyObject *compare(PyObject *shelf, PyObject *other, int operation) {
    Py_INCREF(other);
    DROP(other);
    return PyBool_FromLong(operation == Py_NE);
}

static PyObject *text(Shelf *shelf) {
    Py_INCREF(shelf->label);
    DROP(shelf->label);
    return PyUnicode_FromString("a shelf");
}

static int export(PyObject *shelf, Py_buffer *view, int flags) {
    TAKE(shelf);
    PyBuffer_FillInfo(view, shelf, "bytes", 5, 1, flags);
    DROP(shelf);
    return 0;
}

static PyObject *inspect(PyObject *shelf, PyObject *const *arguments, Py_ssize_t count, PyObject *names) {
    TAKE(arguments[count]);
    DROP(arguments[count]);
    Py_RETURN_NONE;
}

static PyTypeObject type = {
    PyVarObject_HEAD_INIT(NULL, 0) "shelf.Shelf",
    sizeof(Shelf),
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)init,
    .tp_dealloc = (destructor)dealloc,
    .tp_richcompare = compare,
    .tp_str = (reprfunc)text,
    .tp_methods = (PyMethodDef[]){{"push", (PyCFunction)push, METH_O},
                                  {"inspect", (PyCFunction)inspect, METH_FASTCALL | METH_KEYWORDS},
                                  {NULL}},
    .tp_getset = (PyGetSetDef[]){{"label", (getter)label}, {NULL}},
    .tp_as_sequence = &(PySequenceMethods){.sq_item = (ssizeargfunc)item, .sq_ass_item = (ssizeobjargproc)assign},
    .tp_as_number = &(PyNumberMethods){.nb_inplace_add = add_in_place},
    .tp_as_buffer = &(PyBufferProcs){export},
};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "shelf", NULL, -1};

PyMODINIT_FUNC PyInit_shelf(void) {
    PyObject *module = PyModule_Create(&definition);
    PyType_Ready(&type), Py_INCREF(&type), PyModule_AddObject(module, "Shelf", (PyObject *)&type);
    return module;
}
