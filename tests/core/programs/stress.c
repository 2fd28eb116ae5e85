/* Seeded stress, and limits. arguments[2] is the seed. */
#include <dlfcn.h>
#include <limits.h>
#include <sys/time.h>

#include "trading.h"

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

/* Sizes that were not seen before need memory that the heap has yet to map. */
static void allocate_every_size(void) {
    for (size_t size = 16; size < 100000; size += size / 4) {
        char *block = malloc(size);
        CHECK(block);
        memset(block, 1, size), free(block);
    }
}

/* Past the limit even glibc's heap can't grow, so a few mappings are given back. */
SCENARIO(no_mappings_left) {
    enum { SPARE = 8 };
    void *last[SPARE], *page;
    trade_a_while((void *)300);
    for (int i = 0; (page = mmap(NULL, 4096, i % 2, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) != MAP_FAILED; i++) last[i % SPARE] = page;
    for (int i = 0; i < SPARE; i++) munmap(last[i], 4096);
    allocate_every_size();
}

/* More than the 4 TiB of guarded addresses, around a block that stays. */
SCENARIO(addresses_wrap_around) {
    char *stays = strcpy(malloc(1 << 20), "unchanged");
    for (int i = 0; i < 4200; i++) {
        char *block = malloc(1 << 30);
        CHECK(block);
        block[(1 << 30) - 1] = 1, free(block);
    }
    trade_a_while((void *)1000);
    CHECK(strcmp(stays, "unchanged") == 0);
    free(stays);
}

/* A scan needs memory for each of the table's blocks. */
SCENARIO(exits_with_no_memory_left) {
    static void **list, *table[200000];
    for (int i = 0; i < 200000; i++) CHECK(table[i] = malloc(16));
    puts("still buffered");
    pthread_t sleeper;
    CHECK(pthread_create(&sleeper, NULL, (void *)pause, NULL) == 0);
    for (size_t size = 1 << 20; size >= 4096; size /= 16)
        for (void **node; (node = malloc(size));) *node = list, list = node;
    while (mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {}
    sink = (long)table[sink];
    exit(7);
}

/* Garbage in all that the supervisor reads of a process, and over the neighbours of its blocks. */
SCENARIO(scribbles) {
    unsigned seed = atoi(arguments[2]);
    char line[512], *start, *end, *blocks[2000];
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        if (strstr(line, "/state") && sscanf(line, "%p-%p", &start, &end) == 2)
            while (start < end) *start++ = rand_r(&seed);
    for (int i = 0; i < 2000; i++) blocks[i] = malloc(1 + rand_r(&seed) % 100);
    for (int i = 0; i < 2000; i++) blocks[rand_r(&seed) % 2000][rand_r(&seed) % 200 - 50] = rand_r(&seed);
    for (int i = 0; i < 2000; i++) free(blocks[i] + (rand_r(&seed) % 50 ? 0 : rand_r(&seed) % 64));
}

SCENARIO(holds_a_secret) {
    char *block = strdup(getenv("SECRET"));
    strdup(block);
    free(block);
    sink = strlen(block);
}
