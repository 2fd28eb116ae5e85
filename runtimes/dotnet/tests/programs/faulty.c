#include <stdlib.h>
#include <string.h>

typedef int (*visitor)(int);

static visitor remembered;

int *row_new(void) {
    return calloc(16, sizeof(int));
}

void row_free(int *row) { free(row); }

int row_cell(const int *row, int index) {
    return row[index]; /* @access:finalizer @access:null @access:callback */
}

int visit(visitor callback, int depth) { return callback(depth) + 1; }

void remember(visitor callback) { remembered = callback; }

int recall(void) {
    return remembered(1) + 1; /* @access:delegate */
}

static const char *title;

void set_title(const char *text) { title = text; }

int title_start(void) {
    return title[0]; /* @access:marshalled */
}
