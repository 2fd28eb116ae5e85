/* Does the thing that its first argument names. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))

OPAQUE static void stale_read(void) {
    volatile long *total = malloc(4 * sizeof *total); /* @alloc:stale */
    total[2] = 42;
    free((void *)total);               /* @free:stale */
    printf("total %ld\n", total[2]);   /* @access:stale */
}

OPAQUE static void double_free(void) {
    void *block = malloc(24); /* @alloc:double */
    free(block);              /* @free:double */
    free(block);              /* @access:double */
    puts("freed twice");
}

OPAQUE static void lose(int size) {
    memset(malloc(size), 1, size); /* @alloc:leak */
}

OPAQUE static void leak(void) {
    for (int i = 0; i < 10; i++) lose(100);
}

OPAQUE static void late_write(void) {
    for (int i = 0; i < 20000; i++) {
        volatile long *row = malloc(48); /* @alloc:late */
        free((void *)row);               /* @free:late */
        if (i == 15000) row[1] = 7;      /* @access:late */
    }
}

void *volatile kept;

/* A site's first blocks are guarded, and its later ones seldom. */
OPAQUE static void busy_read(int turn) {
    for (int i = 0; i < 20000; i++) {
        volatile long *row = malloc(48); /* @alloc:lucky */
        free((void *)row);               /* @free:lucky */
        if (i == turn) (void)row[1];     /* @access:lucky */
    }
}

OPAQUE static void read_at(int size, int index) {
    volatile char *bytes = calloc(size, 1); /* @alloc:read */
    (void)bytes[index];                     /* @access:read */
    free((void *)bytes);
}

/* Correct: malloc's alignment leaves the low bits free. */
OPAQUE static void tagged(void) {
    uintptr_t word = (uintptr_t)calloc(21, 1) | 3;
    free((void *)(word & ~(uintptr_t)15));
}

/* Correct in practice: an aligned word never crosses a page. */
OPAQUE static void last_word(void) {
    volatile uint64_t *words = calloc(13, 1);
    (void)words[1];
    free((void *)words);
}

OPAQUE static void crash(volatile int *nowhere) {
    *nowhere = 1; /* @access:crash */
}

/* Adds a byte to the file, and returns its length. */
static long count_run(const char *path) {
    FILE *file = fopen(path, "a");
    fputc('.', file);
    long runs = ftell(file);
    fclose(file);
    return runs;
}

static void copy_input(const char *path) {
    FILE *file = fopen(path, "a");
    for (int byte; (byte = getchar()) != EOF;) fputc(byte, file);
    fclose(file);
}

int main(int argc, char **argv) {
    const char *mode = argv[1];
    if (!strcmp(mode, "stale")) stale_read();
    if (!strcmp(mode, "double")) double_free();
    if (!strcmp(mode, "leak")) leak();
    if (!strcmp(mode, "all")) stale_read(), double_free(), read_at(32, 32), leak();
    if (!strcmp(mode, "late")) late_write();
    if (!strcmp(mode, "read")) read_at(atoi(argv[2]), atoi(argv[3]));
    if (!strcmp(mode, "tagged")) tagged();
    if (!strcmp(mode, "word")) last_word();
    if (!strcmp(mode, "crash")) crash(NULL);
    if (!strcmp(mode, "flaky") && count_run(argv[2]) % 16 == 0) stale_read();
    if (!strcmp(mode, "both")) leak(), read_at(13, 13);
    if (!strcmp(mode, "lucky")) busy_read(count_run(argv[2]) == 1 ? 0 : 15000);
    if (!strcmp(mode, "picky") && (uintptr_t)(kept = malloc(13)) % 16) return 1;
    if (!strcmp(mode, "copy")) copy_input(argv[2]);
    if (!strcmp(mode, "hang")) count_run(argv[2]), pause();
    if (!strcmp(mode, "status")) return puts("once"), atoi(argv[2]);
    return 0;
}
