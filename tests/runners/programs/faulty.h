// The bugs that every runner's tests have. Without BUG in the environment they are correct.
#include <stdlib.h>

static int read_closed(void) {
    volatile int *level = (volatile int *)calloc(8, sizeof *level);
    if (getenv("BUG")) free((void *)level);
    int seen = level[6];
    if (!getenv("BUG")) free((void *)level);
    return seen;
}

static int lose(void) {
    void *volatile block = malloc(100);
    if (!getenv("BUG")) free(block);
    block = NULL;
    return 0;
}

// For a test that keeps the address as a number of its language's, until a later one.
static size_t lend(void) { return (size_t)malloc(100); }
static void give_back(size_t address) { free((void *)address); }

// Each language calls just this.
static double act(int action, double address) {
    if (action == 3) give_back((size_t)address);
    return action == 0 ? read_closed() : action == 1 ? lose() : action == 2 ? (double)lend() : 0;
}
