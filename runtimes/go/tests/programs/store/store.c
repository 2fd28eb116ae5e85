#include "store.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#include "_cgo_export.h"

row *row_new(void) {
    return calloc(1, sizeof(row));
}

void row_free(row *it) { free(it); }

int row_cell(const row *it, int index) {
    return it->cells[index]; /* @access:finalizer @access:cleanup @access:null @access:callback */
}

int visit(int depth) { return visited(depth) + 1; }

static void *start(void *depth) { return (void *)(intptr_t)(visit((intptr_t)depth) + 1); }

int visit_in_thread(int depth) {
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, start, (void *)(intptr_t)depth);
    pthread_join(thread, &result);
    return (intptr_t)result;
}
