/* Threads that free each other's blocks. arguments[2] is the seed. */
#include <stdatomic.h>

#include "scenario.h"

static void *_Atomic exchange[1024];
static atomic_int stopping;

/* Each block holds its size in its first word and that size's low byte in its last, for whichever thread frees it. */
static void trade(unsigned *seed) {
    size_t size = 16 + rand_r(seed) % (rand_r(seed) % 500 ? 400 : 300000);
    size_t *block = malloc(size);
    *block = size, ((char *)block)[size - 1] = size;
    if (!(block = atomic_exchange(&exchange[rand_r(seed) % 1024], block))) return;
    CHECK(((char *)block)[*block - 1] == (char)*block && malloc_usable_size(block) >= *block);
    free(rand_r(seed) % 8 ? block : realloc(block, 1 + rand_r(seed) % 600));
}

static void *trade_a_while(void *rounds) {
    unsigned seed = atoi(arguments[2]) + gettid() - getpid();
    for (long round = 0; rounds ? round < (long)rounds : !stopping; round++) trade(&seed);
    return NULL;
}

static void run_threads(int count, long rounds, size_t stack, void (*meanwhile)(void)) {
    pthread_t threads[64];
    pthread_attr_t options;
    pthread_attr_init(&options);
    if (stack) pthread_attr_setstacksize(&options, stack);
    for (int i = 0; i < count; i++) CHECK(pthread_create(&threads[i], &options, trade_a_while, (void *)rounds) == 0);
    if (meanwhile) meanwhile(), stopping = 1;
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static long from_status(const char *name) {
    char text[8192] = "";
    int file = open("/proc/self/status", O_RDONLY);
    sink = read(file, text, sizeof text - 1), close(file);
    return atol(strstr(text, name) + strlen(name));
}
