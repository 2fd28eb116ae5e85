// The project's own native code, for planted_in_suite.py.
#include <stdlib.h>

void *make(size_t size) { return calloc(1, size); }
void release(void *block) { free(block); }
char peek(volatile char *address) { return *address; }
