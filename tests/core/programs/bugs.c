#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "scenario.h"

SCENARIO(read_after_free) {
    volatile int *counts = malloc(8 * sizeof *counts); /* @alloc:read_after_free */
    counts[3] = 5;
    if (bug) free((void *)counts); /* @free:read_after_free */
    sink = counts[3]; /* @access:read_after_free */
    if (!bug) free((void *)counts);
}

SCENARIO(large_read_after_free) {
    volatile char *image = calloc(3 << 20, 1); /* @alloc:large_read_after_free */
    if (bug) free((void *)image); /* @free:large_read_after_free */
    void *volatile next = malloc(3 << 20);
    sink = image[1 << 20]; /* @access:large_read_after_free */
    free(next);
    if (!bug) free((void *)image);
}

SCENARIO(overflow) {
    volatile long *totals = malloc(4 * sizeof *totals); /* @alloc:overflow */
    totals[3 + bug] = 1; /* @access:overflow */
    free((void *)totals);
}

SCENARIO(padding) {
    volatile char *name = malloc(5); /* @alloc:padding */
    name[4 + bug] = 0;
    free((void *)name); /* @detected:padding */
}

SCENARIO(underflow) {
    volatile short *levels = malloc(40); /* @alloc:underflow */
    levels[-bug] = 1;
    free((void *)levels); /* @detected:underflow */
}

SCENARIO(read_before) {
    volatile short *levels = calloc(20, 2); /* @alloc:read_before */
    sink = levels[-bug]; /* @access:read_before */
    free((void *)levels);
}

SCENARIO(double_free) {
    void *volatile record = malloc(24); /* @alloc:double_free */
    free(record); /* @free:double_free */
    free(bug ? record : NULL); /* @access:double_free */
}

SCENARIO(interior_free) {
    char *volatile text = strdup("  padded"); /* @alloc:interior_free */
    free(text + 2 * bug); /* @access:interior_free */
}

SCENARIO(stack_free) {
    char local[32], *volatile text = bug ? local : malloc(32);
    free(text); /* @access:stack_free */
}

SCENARIO(leak) {
    for (int i = 0; i < 3; i++) {
        void **volatile node = malloc(48); /* @alloc:leak */
        *node = malloc(100);
        if (!bug) free(*node), free(node);
    }
}

static void *lose_block(void *unused) {
    void *volatile block = malloc(77); /* @alloc:leak_in_thread */
    if (!bug) free(block);
    return unused;
}

SCENARIO(leak_in_thread) {
    pthread_t thread;
    pthread_create(&thread, NULL, lose_block, NULL);
    pthread_join(thread, NULL);
}

SCENARIO(null_field) {
    static long fields[4];
    volatile long *volatile object = bug ? NULL : fields;
    sink = object[2]; /* @access:null_field */
}

SCENARIO(null_call) {
    void (*volatile callback)(void) = bug ? NULL : (void (*)(void))getpid;
    callback(); /* @access:null_call */
    sink = 0;
}

SCENARIO(unmapped) {
    volatile char *pages = mmap(NULL, 65536, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bug) munmap((void *)pages, 65536); /* @free:unmapped */
    sink = pages[5000]; /* @access:unmapped */
}

/* On one line, since the first write to a new frame may be
   the call's or the prologue's. */
KEEP static long descend(long depth) { return depth == 0 ? 0 : descend(depth - 1) + sink; } /* @access:recursion */

SCENARIO(recursion) { sink = descend(bug ? -1 : 100); }

SCENARIO(aborts) {
    if (bug) abort(); /* @access:aborts */
}

SCENARIO(divides) { sink = 10 / (sink + !bug); /* @access:divides */ }

SCENARIO(read_only) {
    static char writable[] = "text";
    volatile char *volatile text = bug ? "text" : writable;
    text[0] = 'T'; /* @access:read_only */
}

/* A block from a site that is long past the blocks which it guards. */
KEEP static void *from_busy_site(size_t size) {
    void *volatile block = NULL;
    for (int i = 0; i < 3000; i++) free(block), block = calloc(1, size); /* @alloc:busy */
    return block;
}

SCENARIO(busy_copy) {
    char source[64] = "";
    char *target = from_busy_site(40);
    memcpy(target, source, 40 + bug); /* @access:busy_copy */
    free(target);
}

SCENARIO(busy_string) {
    char *target = from_busy_site(6);
    strcpy(target, bug ? "sixsix" : "five5"); /* @access:busy_string */
    free(target);
}

SCENARIO(busy_write_after_free) {
    volatile long *block = from_busy_site(64);
    if (!bug) block[2] = 7;
    free((void *)block); /* @free:busy_write_after_free */
    if (bug) block[2] = 7;
}

SCENARIO(busy_stale_link) {
    static long payload;
    volatile long *volatile *node = from_busy_site(32);
    node[1] = &payload;
    if (bug) free((void *)node); /* @free:busy_stale_link */
    sink = *node[1]; /* @access:busy_stale_link */
    if (!bug) free((void *)node);
}

SCENARIO(vector_write) {
    struct iovec part = {calloc(1, 16), 16}; /* @alloc:vector_write */
    if (bug) free(part.iov_base); /* @free:vector_write */
    CHECK(writev(open("/dev/null", O_WRONLY), &part, 1) == 16); /* @access:vector_write */
    if (!bug) free(part.iov_base);
}

SCENARIO(short_read_buffer) {
    char *buffer = malloc(100); /* @alloc:short_read_buffer */
    sink = read(open("/dev/zero", O_RDONLY), buffer, bug ? 200 : 100); /* @access:short_read_buffer */
    free(buffer);
}

static void *read_stale(void *block) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    sink = *(volatile int *)block; /* @access:four_threads */
    return NULL;
}

SCENARIO(four_threads) {
    pthread_t threads[4];
    int *shared = calloc(1, sizeof *shared); /* @alloc:four_threads */
    if (bug) free(shared); /* @free:four_threads */
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, read_stale, shared);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    if (!bug) free(shared);
}

static void swallow(int signal) { _exit(signal); }

SCENARIO(own_handler) {
    signal(SIGSEGV, swallow);
    volatile int *value = calloc(1, 4); /* @alloc:own_handler */
    if (bug) free((void *)value); /* @free:own_handler */
    sink = *value; /* @access:own_handler */
    if (!bug) free((void *)value);
}

SCENARIO(no_descriptors) {
    volatile int *value = calloc(1, 4); /* @alloc:no_descriptors */
    for (int descriptor = 3; descriptor < 1024; descriptor++) close(descriptor);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = 3;
    setrlimit(RLIMIT_NOFILE, &limit);
    if (bug) free((void *)value); /* @free:no_descriptors */
    sink = *value; /* @access:no_descriptors */
    if (!bug) free((void *)value);
}

/* Goes on under --keep-going, and must then read what the block held. */
SCENARIO(survivable) {
    int *volatile value = malloc(sizeof *value);
    *value = 41;
    free(value);
    printf("%d\n", *value + 1);
    for (int i = 0; i < 1000000; i++) free(value);
}

SCENARIO(filtered) {
    enum { PROCESS_MADVISE = 440 };
    int action = strcmp(arguments[3], "kill") == 0 ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PROCESS_MADVISE, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
    volatile char *block;
    for (int i = 0; i < 100; i++) {
        block = malloc(32); /* @alloc:filtered */
        block[0] = 1;
        free((void *)block); /* @free:filtered */
    }
    if (bug) sink = block[0]; /* @access:filtered */
}

/* Each call passes arguments on the stack, which gives the caller a long unwind table. */
KEEP static void *from_eight(long a, long b, long c, long d, long e, long f, long g, long size) {
    void *volatile block = malloc(a + b + c + d + e + f + g + size);
    return block;
}
#define FOUR_TIMES(statement) statement; statement; statement; statement

KEEP static void *from_long_function(void) {
    FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(free(from_eight(0, 0, 0, 0, 0, 0, 0, 8)))));
    void *volatile block = from_eight(0, 0, 0, 0, 0, 0, 0, 8);
    FOUR_TIMES(free(from_eight(0, 0, 0, 0, 0, 0, 0, 8)));
    return block;
}

SCENARIO(long_table) {
    void *volatile block = from_long_function();
    free(block);
    if (bug) free(block);
}
