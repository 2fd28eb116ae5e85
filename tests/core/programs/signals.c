#include <semaphore.h>
#include <setjmp.h>
#include <time.h>
#include <ucontext.h>

#include "scenario.h"

static sigset_t only(int signal) {
    sigset_t set;
    return sigemptyset(&set), sigaddset(&set, signal), set;
}

static int is_blocked(int signal) {
    sigset_t mask;
    return sigprocmask(SIG_BLOCK, NULL, &mask), sigismember(&mask, signal);
}

static void block_all(void) {
    sigset_t all;
    sigfillset(&all), sigprocmask(SIG_BLOCK, &all, NULL);
}

/* Prints what it inherited, and then what a program that it starts does. */
SCENARIO(inheritance) {
    for (int signal = 1; signal < 32; signal++) {
        struct sigaction action;
        sigaction(signal, NULL, &action);
        fprintf(stderr, "%c%c ", action.sa_handler == SIG_IGN ? 'i' : '-', is_blocked(signal) ? 'b' : '-');
    }
    fprintf(stderr, "%d %d\n", fcntl(0, F_GETFD), fcntl(1, F_GETFD));
    if (!arguments[2]) execl(arguments[0], arguments[0], wanted, "again", NULL);
}

static sem_t ticked;
static char *volatile text;

static void tick(union sigval unused) {
    text = strdup("tick"); // @alloc:timer
    free(text); // @free:timer
    if (bug) sink = *text; // @access:timer
    sem_post(&ticked);
}

SCENARIO(timer) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = tick};
    timer_t clock;
    sem_init(&ticked, 0, 0);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &clock) == 0);
    timer_settime(clock, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
    while (sem_wait(&ticked)) continue;
}

static void *collect(void *expected) {
    sigset_t bus = only(SIGBUS);
    siginfo_t info;
    CHECK(is_blocked(SIGBUS) && is_blocked(SIGSEGV));
    while (sigwaitinfo(&bus, &info) < 0) continue;
    CHECK(info.si_signo == SIGBUS && info.si_pid == getpid());
    return expected;
}

SCENARIO(another_thread_waits) {
    pthread_t thread;
    void *result;
    block_all();
    pthread_create(&thread, NULL, collect, &thread);
    kill(getpid(), SIGBUS);
    CHECK(pthread_join(thread, &result) == 0 && result == &thread);
}

static volatile int calls;
static void count(int signal) { calls++; }

SCENARIO(pending_until_unblocked) {
    sigset_t fault = only(SIGSEGV), pending, none;
    signal(SIGSEGV, count);
    sigprocmask(SIG_BLOCK, &fault, NULL), raise(SIGSEGV);
    CHECK(calls == 0 && sigpending(&pending) == 0 && sigismember(&pending, SIGSEGV));
    sigprocmask(SIG_UNBLOCK, &fault, NULL);
    CHECK(calls == 1);
    sigprocmask(SIG_BLOCK, &fault, NULL), raise(SIGSEGV);
    sigemptyset(&none), sigsuspend(&none);
    CHECK(calls == 2 && is_blocked(SIGSEGV));
}

SCENARIO(mask_restored_by_a_jump) {
    sigjmp_buf start;
    signal(SIGBUS, count);
    if (!sigsetjmp(start, 1)) block_all(), siglongjmp(start, 1);
    raise(SIGBUS);
    CHECK(calls == 1 && !is_blocked(SIGBUS));
}

static void *use_freed(void *block) { return sink = *(char *)block, NULL; } // @access:blocked_worker

SCENARIO(blocked_worker) {
    pthread_t thread;
    char *block = calloc(8, 1);
    if (bug) free(block);
    block_all();
    pthread_create(&thread, NULL, use_freed, block), pthread_join(thread, NULL);
    if (!bug) free(block);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
SCENARIO(old_functions) {
    CHECK(sigset(SIGTERM, SIG_IGN) == SIG_DFL && sigset(SIGSEGV, count) == SIG_DFL);
    CHECK(sigset(SIGSEGV, SIG_HOLD) == count && raise(SIGSEGV) == 0 && calls == 0);
    CHECK(sigrelse(SIGSEGV) == 0 && calls == 1);
    CHECK(sigignore(SIGSEGV) == 0 && sighold(SIGSEGV) == 0 && sigset(SIGSEGV, SIG_DFL) == SIG_HOLD);
    CHECK(sighold(0) == -1 && sigset(SIGKILL, count) == SIG_ERR);
    int segv = 1 << (SIGSEGV - 1);
    CHECK(!(sigblock(segv) & segv) && sigsetmask(segv) & segv);
    text = malloc(10); // @alloc:old_functions
    free(text); // @free:old_functions
    if (bug) sink = atoi(text); // @access:old_functions
}

enum { SMALL = 8192 };
static sigjmp_buf recovery;

/* Only the kernel keeps its address. */
KEEP static void handle_on_small_stack(int signal, void (*handler)(int)) {
    CHECK(sigaltstack(&(stack_t){.ss_sp = malloc(SMALL), .ss_size = SMALL}, NULL) == 0);
    sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
}

static void check_place(int signal) {
    stack_t stack;
    sigaltstack(NULL, &stack);
    calls += stack.ss_flags == SS_ONSTACK && (size_t)((char *)&stack - (char *)stack.ss_sp) < SMALL;
    siglongjmp(recovery, 1);
}

SCENARIO(small_stack) {
    handle_on_small_stack(SIGSEGV, check_place);
    for (volatile int i = 0; i < 2; i++)
        if (!sigsetjmp(recovery, 1)) sink = *(volatile long *)8;
    CHECK(calls == 2);
    text = malloc(10); // @alloc:small_stack
    free(text); // @free:small_stack
    if (bug) sink = *text; // @access:small_stack
}

static void *free_own_signal_stack(void *ready) {
    void *stack = malloc(1 << 16);
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = 1 << 16}, NULL) == 0);
    free(stack);
    sem_post(ready);
    for (;;) pause();
}

/* The thread is stopped for the check at exit. */
SCENARIO(freed_signal_stack) {
    static sem_t ready;
    pthread_t thread;
    sem_init(&ready, 0, 0);
    pthread_create(&thread, NULL, free_own_signal_stack, &ready);
    sem_wait(&ready);
}

static void give_up(int signal) { abort(); }
static void leave(int signal) { sink = write(1, "done\n", 5), _exit(0); }

SCENARIO(abort_on_small_stack) {
    handle_on_small_stack(SIGSEGV, give_up);
    sink = *(volatile long *)8; // @access:abort_on_small_stack
}

SCENARIO(exit_on_small_stack) {
    handle_on_small_stack(SIGTERM, leave);
    raise(SIGTERM);
}

static void allocate(void) { free(text = malloc(10)); }

/* Enough for the C library's own malloc. */
SCENARIO(tiny_coroutine) {
    static ucontext_t outside, inside;
    char *pages = mmap(NULL, 17 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *stack = pages + 16 * 4096;
    mprotect(stack, 4096, PROT_READ | PROT_WRITE);
    allocate(), getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 400}, inside.uc_link = &outside;
    makecontext(&inside, allocate, 0), swapcontext(&outside, &inside);
}
