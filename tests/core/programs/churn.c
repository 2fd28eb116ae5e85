/* Each frees so many blocks first that --thorough opens their pages in batches. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "scenario.h"

enum { ENOUGH = 20000, HELD = 64 };

/* Every block must be clear when it is new, and keep what it was given. */
KEEP static void *churn(void *rounds) {
    unsigned char *held[HELD] = {0};
    size_t sizes[HELD] = {0};
    unsigned random = (uintptr_t)held >> 12;
    for (long round = 0; round < (long)rounds; round++) {
        int which = rand_r(&random) % HELD;
        for (size_t i = 0; i < sizes[which]; i++) CHECK(held[which][i] == which + 1);
        free(held[which]);
        sizes[which] = 1 + rand_r(&random) % (round % 64 ? 100 : 4096);
        CHECK(held[which] = calloc(sizes[which], 1));
        for (size_t i = 0; i < sizes[which]; i++) CHECK(held[which][i]++ == 0), held[which][i] += which;
    }
    for (int i = 0; i < HELD; i++) free(held[i]);
    return NULL;
}

static void warm_up(void) { churn((void *)ENOUGH); }

KEEP static void use_a_block(void) {
    volatile char *block = malloc(32); /* @alloc */
    block[0] = 1;
    free((void *)block); /* @free */
    if (bug) sink = block[0]; /* @access */
}

SCENARIO(after_free) { warm_up(), use_a_block(); }

SCENARIO(past_the_end) {
    warm_up();
    volatile char *block = malloc(32);
    sink = block[bug ? 32 : 31];
    free((void *)block);
}

static void *volatile kept;

KEEP static void leave_a_pointer_in_a_freed_block(void) {
    void *volatile *holder = malloc(64);
    holder[3] = malloc(777);
    if (!bug) free(holder[3]);
    free((void *)holder);
}

SCENARIO(old_pointer) {
    warm_up();
    leave_a_pointer_in_a_freed_block();
    kept = malloc(64);
    churn((void *)100);
}

SCENARIO(threads) {
    pthread_t workers[4];
    for (int i = 0; i < 4; i++) CHECK(pthread_create(&workers[i], NULL, churn, (void *)(ENOUGH / 2)) == 0);
    for (int i = 0; i < 4; i++) pthread_join(workers[i], NULL);
    use_a_block();
}

SCENARIO(forks) {
    warm_up();
    char *shared = strdup("before the fork");
    int status, child = fork();
    if (child == 0) warm_up();
    else churn((void *)5000), CHECK(wait(&status) == child && (bug || status == 0));
    CHECK(strcmp(shared, "before the fork") == 0);
    free(shared);
    if (child == 0) use_a_block(), exit(0);
}

SCENARIO(locked_and_protected) {
    warm_up();
    for (int round = 0; round < 600; round++) {
        char *page = valloc(4096);
        CHECK((round % 2 ? mlock(page, 4096) : mprotect(page, 4096, PROT_READ)) == 0);
        free(page);
        churn((void *)3);
    }
    use_a_block();
}

SCENARIO(filtered) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_madvise, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
    warm_up(), use_a_block();
}
