/* Faults that main.py reaches from several lines. */
#include <stdlib.h>
#include <string.h>

void lose(void) { memset(malloc(100), 1, 100); }

void overrun(void) {
    char *row = malloc(16);
    memset(row, 1, 17);
    free(row);
}

char *make(void) { return malloc(40); }

void fill(char *row, int length) {
    memset(row, 1, length);
    free(row);
}
