// Makes and frees blocks at one site, and misuses one of them once.
// Arguments: use-after-free or buffer-overflow; read or write; doubles in a block; the block to misuse; blocks in all.
#include <stdlib.h>
#include <string.h>

static void touch(volatile double *item, int writes) {
    if (writes) *item = 1.5;
    else (void)*item;
}

int main(int argc, char **argv) {
    int overflows = !strcmp(argv[1], "buffer-overflow"), writes = !strcmp(argv[2], "write");
    long length = atol(argv[3]), victim = atol(argv[4]), blocks = atol(argv[5]);
    for (long number = 1; number <= blocks; number++) {
        double *block = malloc(length * sizeof *block);
        touch(block, 1);
        if (number == victim && overflows) touch(block + length, writes);
        free(block);
        if (number == victim && !overflows) touch(block + length / 2, writes);
    }
}
