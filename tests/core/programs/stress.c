/* Seeded stress, and limits. arguments[2] is the seed. */
#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/time.h>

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

SCENARIO(many_threads) { run_threads(64, 3000, 0, NULL); }

SCENARIO(small_stacks) { run_threads(8, 3000, PTHREAD_STACK_MIN, NULL); }

SCENARIO(short_threads) {
    for (int i = 0; i < 200; i++) run_threads(4, 2, 0, NULL);
    long before = from_status("VmSize:");
    for (int i = 0; i < 800; i++) run_threads(4, 2, 0, NULL);
    CHECK(from_status("VmSize:") < before + 200000);
}

static void fork_and_load(void) {
    for (int i = 0, status; i < 150; i++) {
        dlclose(dlopen("libm.so.6", RTLD_NOW));
        if (fork() == 0) trade_a_while((void *)200), _exit(0);
        CHECK(wait(&status) > 0 && status == 0);
    }
}

SCENARIO(fork_and_dlopen) { run_threads(2, 0, 0, fork_and_load); }

static void allocate_in_handler(int signal) {
    static unsigned seed;
    trade(&seed);
}

SCENARIO(signals) {
    struct itimerval often = {{0, 200}, {0, 200}}, never = {0};
    signal(SIGALRM, allocate_in_handler);
    setitimer(ITIMER_REAL, &often, NULL);
    trade_a_while((void *)100000);
    setitimer(ITIMER_REAL, &never, NULL);
}

SCENARIO(locked_memory) {
    trade_a_while((void *)300);
    sink = mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
    trade_a_while((void *)3000);
}

SCENARIO(huge_block) {
    size_t size = (size_t)10 << 30;
    char *block = malloc(size);
    CHECK(block || errno == ENOMEM);
    if (block) block[0] = block[size - 1] = 1;
    free(block);
}

SCENARIO(many_live_blocks) {
    static void **list;
    for (int i = 0; i < 30000; i++) {
        void **node = malloc(16);
        *node = list, list = node;
    }
    for (int i = 0; i < 20000; i++) CHECK(mmap(NULL, 4096, i % 2, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

SCENARIO(until_memory_ends) {
    void **list = NULL, **node;
    long count = 0;
    for (; (node = malloc(100000)); count++) *node = list, list = node;
    CHECK(errno == ENOMEM && count > 1000);
    for (; list; list = node) node = *list, free(list);
    trade_a_while((void *)1000);
}

SCENARIO(stays_level) {
    trade_a_while((void *)20000);
    long tables = from_status("VmPTE:"), resident = from_status("VmRSS:");
    trade_a_while((void *)60000);
    CHECK(from_status("VmPTE:") < 2 * tables && from_status("VmRSS:") < 2 * resident);
}
