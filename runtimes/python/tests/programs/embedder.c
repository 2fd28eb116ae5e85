/* Loads the libpython in argv[1], and runs the Python code in argv[2]. */
#include <dlfcn.h>

int main(int argc, char **argv) {
    void *python = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    ((void (*)(void))dlsym(python, "Py_Initialize"))();
    int status = ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(argv[2]);
    ((void (*)(void))dlsym(python, "Py_Finalize"))();
    dlclose(python);
    return status;
}
