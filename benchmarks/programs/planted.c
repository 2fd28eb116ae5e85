// Makes and frees blocks at one site, and misuses one of them once.
// Arguments: use-after-free or buffer-overflow; read or write; doubles in a block; the block to misuse; blocks in all;
// how many later blocks are freed before a use after free.
#include <stdlib.h>
#include <string.h>

static void touch(volatile double *item, int writes) {
    if (writes) *item = 1.5;
    else (void)*item;
}

int main(int argc, char **argv) {
    int overflows = !strcmp(argv[1], "buffer-overflow"), writes = !strcmp(argv[2], "write");
    long length = atol(argv[3]), victim = atol(argv[4]), blocks = atol(argv[5]), distance = atol(argv[6]);
    double *stale = NULL;
    for (long number = 1; number <= blocks; number++) {
        double *block = malloc(length * sizeof *block);
        touch(block, 1);
        if (number == victim && overflows) touch(block + length, writes);
        free(block);
        if (number == victim && !overflows) stale = block;
        if (stale && number == victim + distance) touch(stale + length / 2, writes);
    }
}
