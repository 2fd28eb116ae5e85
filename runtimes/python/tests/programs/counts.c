/* Each function miscounts if the module's `bug` has been called. */
#include <Python.h>
#include <structmember.h>

static int bug;
static PyObject *stored;

static PyObject *set_bug(PyObject *module, PyObject *unused) { bug = 1; Py_RETURN_NONE; }

static PyObject *releases(PyObject *module, PyObject *item) {
    if (bug) Py_DECREF(item);
    Py_RETURN_NONE;
}

static PyObject *returns(PyObject *module, PyObject *list) {
    PyObject *first = PyList_GET_ITEM(list, 0);
    if (!bug) Py_INCREF(first);
    return first;
}

static PyObject *stores(PyObject *module, PyObject *arguments) {
    if (!PyArg_ParseTuple(arguments, "O", &stored)) return NULL;
    if (!bug) Py_INCREF(stored);
    Py_RETURN_NONE;
}

static PyObject *packs(PyObject *module, PyObject *item) {
    if (!bug) Py_INCREF(item);
    return Py_BuildValue("(N)", item);
}

static PyObject *packs_item(PyObject *module, PyObject *list) {
    PyObject *copy = PyList_New(1);
    PyList_SET_ITEM(copy, 0, PyList_GET_ITEM(list, 0));
    if (!bug) Py_INCREF(PyList_GET_ITEM(list, 0));
    return copy;
}

static PyObject *releases_value(PyObject *module, PyObject *table) {
    PyObject *value = PyDict_GetItemString(table, "key");
    if (bug) Py_DECREF(value);
    Py_RETURN_NONE;
}

/* Correct: it moves a list's reference into a tuple. */
static PyObject *moves(PyObject *module, PyObject *list) {
    PyObject *tuple = PyTuple_Pack(1, PyList_GetItem(list, 0));
    return PySequence_DelItem(list, 0) ? NULL : tuple;
}

static PyObject *length_of_stored(PyObject *module, PyObject *unused) { return PyLong_FromSsize_t(PyObject_Length(stored)); }

static PyObject *keeps(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    if (bug) Py_INCREF(arguments[0]);
    Py_RETURN_NONE;
}

static PyObject *looks_up(PyObject *module, PyObject *owner) {
    PyObject *member = PyObject_GetAttrString(owner, "member");
    if (!bug) Py_DECREF(member);
    Py_RETURN_NONE;
}

static PyObject *fails(PyObject *module, PyObject *unused) {
    PyObject *half_made = Py_BuildValue("[sd]", "half made", 0.5);
    if (!bug) Py_DECREF(half_made);
    return PyErr_Format(PyExc_ValueError, "refused");
}

static PyObject *returns_none(PyObject *module, PyObject *unused) {
    if (!bug) Py_INCREF(Py_None);
    return Py_None;
}

/* The object lies where no search from the call's arguments leads. */
static PyObject *hidden;

static PyObject *hide(PyObject *module, PyObject *object) {
    Py_INCREF(hidden = object);
    Py_RETURN_NONE;
}

static PyObject *returns_hidden(PyObject *module, PyObject *unused) {
    if (!bug) Py_INCREF(hidden);
    return hidden;
}

static PyObject *sums(PyObject *module, PyObject *iterator) {
    long sum = 0;
    for (PyObject *item; (item = PyIter_Next(iterator));) {
        sum += PyLong_AsLong(item);
        if (!bug) Py_DECREF(item);
    }
    return PyLong_FromLong(sum);
}

/* Correct: it keeps what it is given, and gives it back. */
static PyObject *appends(PyObject *module, PyObject *arguments) {
    return PyList_Append(PyTuple_GET_ITEM(arguments, 0), PyTuple_GET_ITEM(arguments, 1)) ? NULL : PyLong_FromLong(1000);
}

__attribute__((noinline, used)) static PyObject *itself(PyObject *module, PyObject *item) { return item->ob_refcnt++, item; }

/* Correct: GCC may keep values in two scratch registers across a call of a function that it knows to leave them alone. */
static PyObject *keeps_registers(PyObject *module, PyObject *item) {
    long sum;
    PyObject *given = item;
#ifdef __x86_64__
    __asm__ volatile("mov %%rsp, %%rbx; sub $128, %%rsp; and $-16, %%rsp; mov $3, %%r10; mov $4, %%r11;"
                     "call itself; lea (%%r10, %%r11), %%rax; mov %%rbx, %%rsp"
                     : "=a"(sum), "+D"(module), "+S"(item) : : "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "memory");
#else
    __asm__ volatile("mov x0, %1; mov x1, %2; mov x10, 3; mov x11, 4; bl itself; add %0, x10, x11"
                     : "=r"(sum) : "r"(module), "r"(item) : "x0", "x1", "x2", "x3", "x10", "x11", "x16", "x17", "x30", "cc", "memory");
#endif
    Py_DECREF(given);
    return PyLong_FromLong(sum);
}

static PyObject *without_gil(PyObject *module, PyObject *unused) {
    void *block = NULL;
    Py_BEGIN_ALLOW_THREADS
    if (bug) block = PyMem_Malloc(16); /* @access:gil */
    Py_END_ALLOW_THREADS
    PyMem_Free(block);
    Py_RETURN_NONE;
}

typedef struct {
    PyObject_HEAD PyObject *content;
} Box;

static int box_init(Box *box, PyObject *arguments, PyObject *keywords) {
    Py_INCREF(box->content = PyTuple_GET_ITEM(arguments, 0));
    return 0;
}

static void box_dealloc(Box *box) {
    PyTypeObject *type = Py_TYPE(box);
    if (!bug) Py_XDECREF(box->content);
    type->tp_free(box);
    Py_DECREF(type);
}

static PyType_Slot slots[] = {{Py_tp_new, PyType_GenericNew}, {Py_tp_init, box_init}, {Py_tp_dealloc, box_dealloc}, {0}};
static PyType_Spec box_spec = {"counts.Box", sizeof(Box), 0, Py_TPFLAGS_DEFAULT, slots};

static PyMethodDef methods[] = {
    {"bug", set_bug, METH_NOARGS},
    {"releases", releases, METH_O},
    {"returns", returns, METH_O},
    {"stores", stores, METH_VARARGS},
    {"packs", packs, METH_O},
    {"packs_item", packs_item, METH_O},
    {"releases_value", releases_value, METH_O},
    {"moves", moves, METH_O},
    {"length_of_stored", length_of_stored, METH_NOARGS},
    {"keeps", (PyCFunction)keeps, METH_FASTCALL},
    {"looks_up", looks_up, METH_O},
    {"fails", fails, METH_NOARGS},
    {"returns_none", returns_none, METH_NOARGS},
    {"hide", hide, METH_O},
    {"returns_hidden", returns_hidden, METH_NOARGS},
    {"sums", sums, METH_O},
    {"appends", appends, METH_VARARGS},
    {"itself", itself, METH_O},
    {"keeps_registers", keeps_registers, METH_O},
    {"without_gil", without_gil, METH_NOARGS},
    {NULL},
};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "counts", NULL, -1, methods};

PyMODINIT_FUNC PyInit_counts(void) {
    PyObject *module = PyModule_Create(&definition);
    /* What the set-up loses once is no error. */
    PyList_New(0);
    malloc(10);
    PyModule_AddObject(module, "Box", PyType_FromSpec(&box_spec));
    return module;
}
