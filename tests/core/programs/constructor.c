/* A library that works only as it is loaded. */
#include <stdlib.h>

volatile char last;

__attribute__((constructor)) static void set_up(void) {
    volatile char *table = calloc(21, 1);      /* @alloc */
    last = table[20 + atoi(getenv("OVERRUN"))]; /* @access */
    free((void *)table);
}
