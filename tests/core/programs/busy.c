/* Bugs that come after much correct work, and what the pool must get right meanwhile. */
#include "scenario.h"

void *wrapped_malloc(size_t size);

KEEP static void churn(long count, size_t size) {
    while (count--) free(wrapped_malloc(size));
}

/* After this many from one line, the next block of that line has no guard page. */
enum { BUSY = 20000 };

KEEP static void *pooled(size_t size) {
    static void *kept[BUSY];
    for (int i = 0; i < BUSY; i++) kept[i] = calloc(1, size); /* @alloc:pointer @alloc:call @alloc:rest @alloc:tiny */
    char *last = kept[BUSY - 1];
    for (int i = 0; i < BUSY - 1; i++) free(kept[i]), kept[i] = NULL;
    kept[BUSY - 1] = NULL;
    return last;
}

SCENARIO(behind_wrappers) {
    churn(100000, 48);
    volatile char *block = wrapped_malloc(48); /* @alloc:behind_wrappers */
    if (bug) free((void *)block);              /* @free:behind_wrappers */
    sink = block[8];                           /* @access:behind_wrappers */
    if (!bug) free((void *)block);
}

KEEP static char *for_a_request(void) {
    char *volatile block = malloc(64); /* @alloc:seldom @alloc:calmed_down */
    return block;
}

KEEP static void serve(int requests, long work, int is_last_bad) {
    for (int i = 1; i <= requests; i++) {
        churn(work, 32);
        volatile char *block = for_a_request();
        free((void *)block);                                /* @free:seldom @free:calmed_down */
        if (is_last_bad && i == requests) sink = block[8]; /* @access:seldom @access:calmed_down */
    }
}

SCENARIO(seldom) { serve(3000, 5000, bug); }

SCENARIO(calmed_down) {
    for (volatile int phase = 0; phase < 2; phase++) serve(phase ? 200 : 100000, phase ? 20000 : 0, phase && bug);
}

KEEP static void lose(int count) {
    for (int i = 0; i < count; i++) wrapped_malloc(10);
    for (int i = 0; i < 2 * count; i++) wrapped_malloc(20);
    for (int i = 0; i < 3 * count; i++) wrapped_malloc(30);
    churn(100, 40);
}

SCENARIO(leaks_by_line) { lose(bug ? 3000 : 0); }

struct node {
    long number;
    struct node *next;
    long (*describe)(void);
};

static long seven(void) { return 7; }

SCENARIO(pointer) {
    struct node *next = calloc(1, sizeof *next), *volatile node = pooled(sizeof *node);
    next->number = 42;
    *node = (struct node){5, next};
    if (bug) free(node);                                          /* @free:pointer */
    printf("%ld %ld\n", node->number, node->next->number); /* @access:pointer */
    if (!bug) free(node);
    free(next);
}

SCENARIO(call) {
    struct node *volatile node = pooled(sizeof *node);
    node->describe = seven;
    if (bug) free(node);                /* @free:call */
    printf("%ld\n", node->describe()); /* @access:call */
    if (!bug) free(node);
}

SCENARIO(rest) {
    char *block = pooled(48), copy[16];
    if (bug) free(block); /* @free:rest */
    churn(200000, 48);
    memcpy(copy, block, sizeof copy); /* @access:rest */
    if (!bug) free(block);
}

SCENARIO(tiny) {
    char *block = pooled(2), copy[24];
    memcpy(copy, block, bug ? 22 : 2); /* @access:tiny */
    free(block);
}

static char *neighbours[BUSY];

SCENARIO(before_first_use) {
    for (int i = 0; i < BUSY; i++) {
        neighbours[i] = malloc(56); /* @alloc:before_first_use */
        if (bug && i == BUSY - 10) neighbours[i][56] = 0;
    }
}

SCENARIO(before_reuse) {
    for (int i = 0; i < BUSY; i++) neighbours[i] = malloc(56); /* @alloc:before_reuse */
    if (bug) neighbours[BUSY - 1001][-1] = 0;
    for (int i = 0; i < BUSY; i += 2) free(neighbours[i]);
    for (int i = 0; i < BUSY; i += 2) neighbours[i] = calloc(1, 56);
}

SCENARIO(far_index) {
    volatile char *block = malloc(32); /* @alloc:far_index */
    sink = block[bug ? 100000 : 1];    /* @access:far_index */
    free((void *)block);
}

static char *volatile cursor;

KEEP static void step_back(void) {
    char *block = malloc(32); /* @alloc:far_before */
    cursor = block - 300;
    if (!bug) free(block);
}

SCENARIO(far_before) { step_back(), churn(100, 8); }

static long resident_megabytes(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages >> 8;
}

/* Each size comes twice, so released memory is taken back too. */
SCENARIO(phases) {
    if (bug) CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){300 << 20, 300 << 20}) == 0);
    for (int phase = 0; phase < 20; phase++) {
        size_t size = 300 << phase % 10 / 2 | phase % 2 << 10;
        void **newest = NULL;
        for (size_t held = 0; held < 30 << 20; held += size) {
            void **block = calloc(1, size);
            CHECK(block && !block[0] && !block[size / 8 - 1]);
            memset(block, 1, size);
            *block = newest, newest = block;
        }
        /* Twenty phases would take 600. The quarantine and the shadow take more than the blocks that are live. */
        CHECK(resident_megabytes() < 200);
        for (void **older; newest; newest = older) older = *newest, free(newest);
    }
}

SCENARIO(advice) {
    enum { SIZE = 1 << 20 };
    for (int i = 0; i < 2; i++) {
        char *block = aligned_alloc(4096, SIZE);
        CHECK(madvise(block, SIZE, i ? MADV_DONTFORK : MADV_WIPEONFORK) == 0);
        free(block);
        block = memset(aligned_alloc(4096, SIZE), 1, SIZE);
        int status;
        if (fork() == 0) _exit(block[5000] != 1);
        CHECK(wait(&status) > 0 && status == 0);
        free(block);
    }
}

/* Prints which blocks of a busy line lie in the range of guarded ones. */
SCENARIO(sample) {
    for (int i = 0; i < 50000; i++) {
        char *block = malloc(4000);
        if (i > 1000 && (uintptr_t)block >> 40 == 0x44) printf("%d ", i);
        free(block);
    }
}
