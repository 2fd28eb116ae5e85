/* Gains 100 MB as fast as it can, in the way that its first argument names. The second says what it does then. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RECORDS = 5000, BYTES = 20000 };

char *records[RECORDS], *chunks[32];

static char *from_arena(void) {
    static size_t count, size = BYTES / 2, left;
    if (left < BYTES) chunks[count++] = malloc(left = size *= 2); /* @alloc:arena */
    left -= BYTES;
    return chunks[count - 1] + size - left - BYTES;
}

static char *from_reserve(int number) {
    if (!chunks[0]) chunks[0] = malloc((size_t)RECORDS * BYTES);
    return chunks[0] + (size_t)number * BYTES;
}

int main(int argc, char **argv) {
    for (int number = 0; number < RECORDS; number++) {
        if (!strcmp(argv[1], "blocks")) records[number] = malloc(BYTES); /* @alloc:blocks */
        if (!strcmp(argv[1], "arena")) records[number] = from_arena();
        if (!strcmp(argv[1], "reserve")) records[number] = from_reserve(number);
        memset(records[number], 1, BYTES);
        free(malloc(4000));
    }
    if (argc > 2) sleep(2);
    if (argc > 2 && !strcmp(argv[2], "killed")) raise(SIGKILL);
    puts("done");
}
