// Two threads share a counter in the way that the argument names.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 3000000 };

static const char *way;
static long total;
static atomic_long shared_total, latest;
static struct { long count; } *tally;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noinline)) static void add_to_global(void) {
    total += 1; // @access:global
}

__attribute__((noinline)) static void add_to_block(void) {
    tally->count += 1; // @access:block
}

static void *work(void *unused) {
    int is_global = !strcmp(way, "global"), is_block = !strcmp(way, "block"), is_locked = !strcmp(way, "locked");
    for (long round = 0; round < ROUNDS; round++) {
        if (is_global) add_to_global();
        if (is_block) add_to_block();
        if (is_locked && round % 8 == 0) {
            pthread_mutex_lock(&lock);
            add_to_global();
            pthread_mutex_unlock(&lock);
        }
        atomic_store_explicit(&latest, round, memory_order_relaxed);
        if (round % 8 == 0) atomic_fetch_add(&shared_total, atomic_load(&latest) >= 0);
    }
    return NULL;
}

int main(int argc, char **argv) {
    way = argv[1];
    tally = calloc(1, sizeof *tally); // @alloc:block
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    free(tally);
    puts("done");
}
