// Reads a block after so many later frees of its size.
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    volatile long *stale = NULL;
    for (long round = -20000; round < atol(argv[1]); round++) {
        long *block = calloc(20, sizeof *block); // @alloc
        if (round == -1) stale = block;
        free(block); // @free
    }
    long *latest = malloc(20 * sizeof *latest);
    printf("%ld\n", stale[10]); // @access
    free(latest);
}
