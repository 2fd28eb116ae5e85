/* A library that allocates and frees through more wrappers than a site has innermost frames. */
#include <stdlib.h>

#define WRAPPER(name, inner) \
    __attribute__((noipa)) void *name(size_t size) { void *volatile block = inner(size); return block; }

WRAPPER(first, malloc)
WRAPPER(second, first)
WRAPPER(third, second)
WRAPPER(fourth, third)
WRAPPER(fifth, fourth)
WRAPPER(sixth, fifth)
WRAPPER(wrapped_malloc, sixth)
