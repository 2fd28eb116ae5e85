/* `confined run bug HOW THEN` restricts itself in one way, and then does one thing. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "scenario.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define IF(call, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(action)
#define INSTALL(...)                                                                \
    do {                                                                            \
        struct sock_filter rules[] = {LOAD(nr), __VA_ARGS__};                       \
        struct sock_fprog program = {sizeof rules / sizeof *rules, rules};          \
        CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);                         \
        CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0);     \
    } while (0)

static void confine(const char *how) {
    if (!strcmp(how, "user")) CHECK(setgid(65534) == 0 && setuid(65534) == 0);
    if (!strcmp(how, "root")) CHECK(chroot(arguments[5]) == 0 && chdir("/") == 0);
    if (!strcmp(how, "descriptors")) CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
    if (!strcmp(how, "no-sockets")) INSTALL(IF(socket, KILL_PROCESS), RETURN(ALLOW));
    if (!strcmp(how, "failing-sockets")) INSTALL(IF(socket, ERRNO | EACCES), RETURN(ALLOW));
    if (!strcmp(how, "no-advice")) INSTALL(IF(madvise, TRAP), IF(mprotect, TRAP), RETURN(ALLOW));
    if (!strcmp(how, "few-calls"))
        INSTALL(IF(write, ALLOW), IF(newfstatat, ALLOW), IF(fstat, ALLOW), IF(brk, ALLOW), IF(mmap, ALLOW),
                IF(munmap, ALLOW), IF(getrandom, ALLOW), IF(exit_group, ALLOW), RETURN(KILL_PROCESS));
}

SCENARIO(run) {
    char *then = arguments[4];
    confine(arguments[3]);
    for (int i = 0; i < 2000; i++) free(memset(malloc(1 + i * i % 200000), 1, 1));
    for (int i = 0; i < 10; i++) {
        char *volatile block = malloc(24); // @alloc:free @alloc:lose
        if (!bug || strcmp(then, "lose")) free(block); // @free:free
        if (bug && !strcmp(then, "free")) free(block); // @access:free
    }
    if (!strcmp(then, "shell")) CHECK(system("exit 3") == 3 << 8);
}

SCENARIO(lock_memory) {
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 << 20, 8 << 20}) == 0 && (getuid() || setuid(65534) == 0));
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(madvise(page, 4096, MADV_DONTNEED) == -1 && mlockall(0) == -1 && errno == EINVAL);
    char *volatile block = malloc(24); // @alloc:locked
    free(block); // @free:locked
    if (bug) sink = *block; // @access:locked
}
