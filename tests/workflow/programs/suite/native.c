/* The library that the suites and the Dask job call. */
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

long sum(int count, int is_stale) {
    volatile long *values = malloc(count * sizeof *values); /* @alloc:stale */
    long total = 0;
    for (int i = 0; i < count; i++) values[i] = i;
    if (is_stale) free((void *)values);                 /* @free:stale */
    for (int i = 0; i < count; i++) total += values[i]; /* @access:stale */
    if (!is_stale) free((void *)values);
    return total;
}

void lose(int count) {
    while (count--) memset(malloc(200), 1, 200); /* @alloc:leak */
}

char *kept;

void damage_kept_block(void) {
    kept = malloc(20);
    kept[20] = 1;
}

void crash(volatile int *nowhere) {
    *nowhere = 1; /* @access:crash */
}

static volatile int interruptions;

static void *poll_forever(void *unused) {
    for (;;) interruptions += poll(NULL, 0, -1) < 0;
}

void start_polling(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, poll_forever, NULL);
    poll(NULL, 0, 100);
}

int count_interruptions(void) {
    return interruptions;
}

static void *volatile held;

void hold(void) {
    held = malloc(300);
}

void forget(void) {
    held = NULL;
}

/* The blocks are from a busy site, so most have no guard page. */
void damage_freed_blocks(int count) {
    static char *blocks[2000];
    for (int i = 0; i < 2000; i++) blocks[i] = malloc(100);
    for (int i = 0; i < 2000; i++) free(blocks[i]);
    for (int i = 0; i < count; i++) blocks[1990 + i][8] ^= 1;
}
