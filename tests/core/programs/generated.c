/* Runs the functions that test_rewriting.py has generated, and prints what they leave in memory. */
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 256, ROUNDS = 3000 };

extern long (*const functions[])(unsigned char *block, long seed);

int main(void) {
    unsigned long state = 1;
    for (int number = 0; functions[number]; number++) {
        unsigned long hash = 0;
        for (int round = 0; round < ROUNDS; round++) {
            unsigned char *block = malloc(SIZE);
            /* A quarter of the bytes look like a redzone, so that the tests often hit. */
            for (int i = 0; i < SIZE; i++) {
                state = state * 6364136223846793005 + 1442695040888963407;
                block[i] = state >> 62 ? state >> 40 : 0xFB;
            }
            hash = hash * 31 + functions[number](block, state);
            for (int i = 0; i < SIZE; i++) hash = hash * 31 + block[i];
            free(block);
        }
        printf("%d %lx\n", number, hash);
    }
    return 0;
}
