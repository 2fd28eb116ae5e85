// Serves a million requests with the bug that the argument names.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *bug;

static long serve(long number) {
    volatile long *request = calloc(8, sizeof *request); // @alloc:stale @alloc:overflow @alloc:leak
    request[1] = number % 7;
    if (!strcmp(bug, "overflow")) number = request[8] & 0; // @access:overflow
    if (!strcmp(bug, "stale")) free((void *)request); // @free:stale
    long route = request[1]; // @access:stale
    if (strcmp(bug, "stale") && strcmp(bug, "leak")) free((void *)request);
    return route;
}

int main(int argc, char **argv) {
    bug = argv[1];
    char *log = NULL;
    for (long number = 0; number < 1000000; number++) {
        serve(number);
        log = realloc(log, 1 + number % 5000);
        if (malloc_usable_size(log) < 1 + number % 5000) abort();
        log[number % 5000] = 1;
        if (number % 5000 && log[number % 5000 - 1] != 1) abort();
    }
    free(log);
    puts("served");
}
