#include <dlfcn.h>
#include <poll.h>
#include <setjmp.h>
#include <spawn.h>

#include "scenario.h"

SCENARIO(edges) {
    volatile size_t huge = SIZE_MAX / 2;
    void *block = malloc(0), *other = malloc(0), *aligned = &block;
    CHECK(block && other && block != other && realloc(other, 0) == NULL);
    errno = 0, CHECK(!malloc(huge) && errno == ENOMEM);
    errno = 0, CHECK(!malloc((size_t)1 << 44) && errno == ENOMEM);
    errno = 0, CHECK(!calloc(huge, 4) && errno == ENOMEM);
    errno = 0, CHECK(!reallocarray(block, huge, 4) && errno == ENOMEM);
    errno = 0, CHECK(!realloc(block, huge) && errno == ENOMEM);
    errno = 0, CHECK(!pvalloc(SIZE_MAX) && errno == ENOMEM);
    errno = 0, CHECK(!memalign(SIZE_MAX, 1) && errno == EINVAL);
    CHECK(posix_memalign(&aligned, 24, 8) == EINVAL && posix_memalign(&aligned, 4, 8) == EINVAL);
    CHECK(posix_memalign(&aligned, 64, huge) == ENOMEM && aligned == &block);
    errno = EXDEV, free(block), CHECK(errno == EXDEV);
    for (int round = 0; round < 100; round++)
        for (size_t align = 8; align <= 4 << 20; align *= 2) {
            CHECK(posix_memalign(&aligned, align, 100) == 0 && (uintptr_t)aligned % align == 0);
            free(memset(aligned, 1, 100));
        }
    block = memalign(48, 10), CHECK((uintptr_t)block % 64 == 0), free(block);
    block = pvalloc(1), CHECK((uintptr_t)block % 4096 == 0 && malloc_usable_size(block) >= 4096), free(block);
    for (int round = 0; round < 2000; round++) {
        size_t size = round % 50 ? 200 : 300000;
        char *zeros = calloc(size, 1);
        CHECK(!zeros[0] && !memcmp(zeros, zeros + 1, size - 1));
        free(memset(zeros, 7, size));
    }
}

SCENARIO(growing) {
    unsigned char *bytes = NULL;
    for (size_t size = 1; size <= 3000000; size++) bytes = realloc(bytes, size), bytes[size - 1] = size % 251;
    for (size_t size = 1; size <= 3000000; size++) CHECK(bytes[size - 1] == size % 251);
    free(bytes);
}

SCENARIO(libc_by_handle) {
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    free(((void *(*)(size_t))dlsym(libc, "malloc"))(10));
    ((void (*)(void *))dlsym(libc, "free"))(malloc(10));
}

static sigjmp_buf recovery;
static void jump_back(int signal) { siglongjmp(recovery, signal); }

SCENARIO(signal_view) {
    struct sigaction seen;
    sigset_t faults, mask;
    stack_t stack;
    CHECK(sigaction(SIGSEGV, NULL, &seen) == 0 && seen.sa_handler == SIG_DFL);
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
    CHECK(signal(SIGSEGV, jump_back) == SIG_DFL);
    for (volatile int i = 0; i < 3; i++)
        if (!sigsetjmp(recovery, 1)) sink = *(volatile long *)8, CHECK(!"reached");
    CHECK(signal(SIGSEGV, SIG_DFL) == jump_back);
    sigemptyset(&faults), sigaddset(&faults, SIGSEGV);
    sigprocmask(SIG_BLOCK, &faults, NULL), sigprocmask(SIG_SETMASK, NULL, &mask);
    CHECK(sigismember(&mask, SIGSEGV));
}

static void *wait_forever(void *unused) {
    void *volatile held = malloc(10);
    poll(NULL, 0, -1);
    puts("woken");
    fflush(stdout);
    return held;
}

static void *allocate_forever(void *unused) {
    for (unsigned i = 0;; i++) free(realloc(malloc(1 + i % 500), 1 + i % 700));
}

SCENARIO(threads_at_exit) {
    pthread_t thread;
    for (int i = 0; i < 4; i++) pthread_create(&thread, NULL, i % 2 ? wait_forever : allocate_forever, NULL);
    usleep(50000);
}

SCENARIO(exit_holding_block) {
    void *volatile held = malloc(10);
    puts("done");
    exit(held == NULL);
}

static void *finish_last(void *unused) { return usleep(20000), puts("done"), unused; }

SCENARIO(main_thread_exits) {
    pthread_t thread;
    pthread_create(&thread, NULL, finish_last, NULL);
    pthread_exit(NULL);
}

SCENARIO(death_test) {
    int status;
    if (fork() == 0) abort();
    CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

/* Runs arguments[3] and on, in the way that arguments[2] names, with an empty environment. */
SCENARIO(start) {
    char *nothing[] = {NULL}, **command = arguments + 3, *how = arguments[2], line[4096];
    pid_t child;
    clearenv();
    snprintf(line, sizeof line, "exec %s %s %s", command[0], command[1], command[2]);
    if (!strcmp(how, "system")) sink = system(line);
    else if (!strcmp(how, "popen")) pclose(popen(line, "w"));
    else if (!strcmp(how, "posix_spawn")) posix_spawn(&child, command[0], NULL, NULL, command, nothing);
    else if (!strcmp(how, "vfork") ? vfork() == 0 : fork() == 0) {
        if (!strcmp(how, "execle")) execle(command[0], command[0], command[1], command[2], "4", "5", "6", NULL, nothing);
        if (!strcmp(how, "execlp")) execlp(command[0], command[0], command[1], command[2], NULL);
        if (!strcmp(how, "fexecve")) fexecve(open(command[0], O_RDONLY), command, nothing);
        execve(command[0], command, nothing);
        _exit(1);
    }
    wait(NULL);
}

/* Leaves a child that allocates and starts a program after the run, when the file in arguments[2] appears. */
SCENARIO(daemonise) {
    int ready[2];
    CHECK(pipe(ready) == 0);
    if (fork() != 0) return (void)(close(ready[1]), sink = read(ready[0], ready, 1));
    setsid();
    for (int descriptor = 0; descriptor < 1024; descriptor++) close(descriptor);
    for (int i = 0; i < 3000 && access(arguments[2], F_OK) != 0; i++) free(malloc(100)), usleep(10000);
    execlp("rm", "rm", arguments[2], NULL);
}
