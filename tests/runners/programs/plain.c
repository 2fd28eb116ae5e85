// A library for ctypes, ccall and R, and a program that is one test.
#include "faulty.h"

size_t call(int action, size_t address) { return (size_t)act(action, (double)address); }
void call_from_r(int *action, double *address) { *address = act(*action, *address); }

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) act(atoi(argv[i]), 0);
    return 0;
}
