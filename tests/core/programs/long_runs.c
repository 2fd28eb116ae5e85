/* The limits that scripts/soak checks. arguments[2] is the seed. Each prints what it has measured. */
#include <spawn.h>
#include <time.h>

#include "trading.h"

static double seconds_of(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void **kept;

/* One list, which is the deepest graph that a scan can meet. */
static void keep_blocks(long count) {
    while (count--) {
        void **node = malloc(16 + count % 3 * 8);
        CHECK(node);
        *node = kept, kept = node;
    }
}

SCENARIO(twenty_million_blocks) {
    keep_blocks(20000000);
    printf("%ld MB resident\n", from_status("VmRSS:") / 1000);
}

/* The only pointer to a small block lies at the far end, so the scan must get there. */
SCENARIO(ten_gigabytes) {
    size_t words = ((size_t)10 << 30) / sizeof(void *);
    CHECK(kept = calloc(words, sizeof(void *)));
    kept[words - 1] = malloc(16);
    CHECK(from_status("VmRSS:") < 100000);
    printf("%ld MB resident\n", from_status("VmRSS:") / 1000);
}

/* The processor time that a child with this many blocks takes from its call of exit on. */
static double time_to_exit(long count) {
    double *before = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (fork() == 0) keep_blocks(count), *before = seconds_of(CLOCK_PROCESS_CPUTIME_ID), exit(0);
    int status;
    struct rusage used;
    CHECK(wait3(&status, 0, &used) > 0 && status == 0);
    return used.ru_utime.tv_sec + used.ru_stime.tv_sec + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6 - *before;
}

SCENARIO(scan_time) {
    double few = time_to_exit(1000000), many = time_to_exit(10000000);
    printf("%.2f s for 1 million blocks, %.2f s for 10 million\n", few, many);
    fflush(stdout);
    CHECK(many < 20 * few);
}

SCENARIO(thousands_of_children) {
    trade_a_while((void *)300);
    for (int i = 0, status; i < 3000; i++) {
        if (i % 3 == 0) CHECK(posix_spawnp(NULL, "true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0);
        else if (fork() == 0) trade_a_while((void *)20), _exit(0);
        CHECK(wait(&status) > 0 && status == 0);
    }
}

static double count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    long lines = 0;
    for (int letter; (letter = getc_unlocked(maps)) != EOF;) lines += letter == '\n';
    fclose(maps);
    return lines;
}

static double fork_milliseconds(void) {
    double start = seconds_of(CLOCK_THREAD_CPUTIME_ID);
    if (fork() == 0) raise(SIGKILL);
    double taken = seconds_of(CLOCK_THREAD_CPUTIME_ID) - start;
    CHECK(wait(NULL) > 0);
    return taken * 1000;
}

enum { MEASURES = 4, QUARTERS = 4, SAMPLES = 25 };

/* The first quarter is left out, since the heap's history of freed blocks is still filling. */
static void watch_levels(void) {
    const char *names[MEASURES] = {"kB resident", "mappings", "kB of page tables", "ms for a fork"};
    double means[QUARTERS][MEASURES] = {0};
    for (int sample = 0; sample < QUARTERS * SAMPLES; sample++) {
        long pause = atol(arguments[3]) * 1000000000 / (QUARTERS * SAMPLES);
        nanosleep(&(struct timespec){pause / 1000000000, pause % 1000000000}, NULL);
        double now[MEASURES] = {from_status("VmRSS:"), count_mappings(), from_status("VmPTE:"), fork_milliseconds()};
        for (int i = 0; i < MEASURES; i++) means[sample / SAMPLES][i] += now[i] / SAMPLES;
    }
    for (int i = 0; i < MEASURES; i++)
        printf("%s, by quarter: %.1f, %.1f, %.1f, %.1f\n", names[i], means[0][i], means[1][i], means[2][i], means[3][i]);
    fflush(stdout);
    for (int i = 0; i < MEASURES; i++) CHECK(means[3][i] < 1.5 * means[1][i]);
}

/* arguments[3] is the time in seconds. */
SCENARIO(stays_level) { run_threads(2, 0, 0, watch_levels); }
