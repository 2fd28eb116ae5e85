/* Each frees so many blocks that --thorough starts to recycle their pages. */
#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "scenario.h"

enum { ENOUGH = 110000, HELD = 64 };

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

static int kernel_can_recycle(void) {
    uint64_t request[3] = {0xAA, 1 << 16};
    int file = prctl(PR_GET_SECCOMP) ? -1 : syscall(SYS_userfaultfd, 1);
    int can_move = ioctl(file, 0xC018AA3F, request) == 0;
    close(file);
    return can_move && syscall(440, -10000, &(struct iovec){0}, 1, 103, 0) == 0;
}

static int high_descriptors(void) {
    int count = 0;
    for (int number = 1000; number < 1100; number++) count += fcntl(number, F_GETFD) >= 0;
    return count;
}

static void start_recycling(void) {
    churn((void *)ENOUGH);
    CHECK(high_descriptors() == kernel_can_recycle());
}

KEEP static void use_a_block(void) {
    volatile char *block = malloc(32); /* @alloc */
    block[0] = 1;
    free((void *)block); /* @free */
    if (bug) sink = block[0]; /* @access */
}

SCENARIO(after_free) { start_recycling(), use_a_block(); }

SCENARIO(past_the_end) {
    start_recycling();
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
    start_recycling();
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
    start_recycling();
    char *shared = strdup("before the fork");
    int status, child = fork();
    if (child == 0) CHECK(high_descriptors() == 0), start_recycling();
    else churn((void *)5000), CHECK(wait(&status) == child && (bug || status == 0));
    CHECK(strcmp(shared, "before the fork") == 0);
    free(shared);
    if (child == 0) use_a_block(), exit(0);
}

static int listed_descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

SCENARIO(usual_limit) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
    int listed = listed_descriptors(), lowest = dup(1);
    close(lowest);
    start_recycling();
    CHECK(listed_descriptors() == listed && dup(1) == lowest);
    use_a_block();
}

SCENARIO(number_is_taken) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
    int status, listed = listed_descriptors();
    start_recycling();
    CHECK(dup2(1, 1023) == 1023);
    if (fork() == 0) _exit(fcntl(1023, F_GETFD));
    churn((void *)5000);
    CHECK(wait(&status) > 0 && status == 0 && fcntl(1023, F_GETFD) == 0 && listed_descriptors() == listed + 1);
    use_a_block();
}

SCENARIO(all_are_closed) {
    start_recycling();
    for (int number = 3; number < 1100; number++) close(number);
    churn((void *)5000), use_a_block();
}

SCENARIO(locked_and_protected) {
    start_recycling();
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
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
    start_recycling(), use_a_block();
}
