/* Processes that end otherwise than by returning from main, and workers that others wait for. */
#include <semaphore.h>
#include <setjmp.h>
#include <sys/syscall.h>

#include "raw_call.h"
#include "scenario.h"

static void leave_unseen(int signal) { raw_call(SYS_exit_group, 2); }
static void leave_with_failure(int signal) { _exit(1); }
static void leave_content(int signal) { _exit(write(1, "done\n", 5) != 5); }

static sigjmp_buf before_fault;
static void jump_back(int signal) { siglongjmp(before_fault, 1); }

KEEP static void fault_with(void (*handler)(int)) {
    signal(SIGSEGV, handler);
    sink = *(volatile int *)8; /* @access:fault */
}

SCENARIO(unseen_exit) { fault_with(leave_unseen); }
SCENARIO(failing_exit) { fault_with(leave_with_failure); }
SCENARIO(expected_fault) { fault_with(leave_content); }

SCENARIO(recovered_fault) {
    if (!sigsetjmp(before_fault, 1)) fault_with(jump_back);
    exit(3);
}

SCENARIO(killed_child) {
    int ready[2];
    CHECK(pipe(ready) == 0);
    pid_t child = fork();
    if (child == 0 && write(ready[1], "", 1) == 1) pause();
    CHECK(read(ready[0], &(char){0}, 1) == 1);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

/* The parent waits for the worker's word, and would not notice its death. */
SCENARIO(awaited_worker) {
    sem_t *finished = mmap(NULL, sizeof *finished, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(finished, 1, 0);
    if (fork() == 0) {
        volatile long **list = NULL;
        for (int i = 0; i < 50000; i++) {
            list = malloc(sizeof *list); /* @alloc:worker */
            *list = &sink;
            if (!bug || i == 49999) break;
            free(list);
        }
        if (bug) free(list); /* @free:worker */
        **list = 1;          /* @access:worker */
        if (!bug) free(list);
        sem_post(finished);
        exit(0);
    }
    sem_wait(finished);
    int status;
    wait(&status);
    printf("status %d\n", WEXITSTATUS(status));
}

static void allocate_much(int signal) {
    char *line = NULL;
    for (int size = 8; size < 1 << 20; size *= 2) line = realloc(line, size);
    /* The handler's own frames take half of the stack. */
    volatile char used[8 << 10];
    used[0] = 0;
    free(line);
    free(calloc(3, 100));
}

SCENARIO(small_signal_stack) {
    enum { SIZE = 16 << 10, PAGE = 4 << 10 };
    char *pages = mmap(NULL, PAGE + SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages, PAGE, PROT_NONE);
    sigaltstack(&(stack_t){.ss_sp = pages + PAGE, .ss_size = SIZE}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = allocate_much, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

SCENARIO(wild_call) { ((void (*)(void))(uintptr_t)0x123456789000)(), sink++; }

/* It saves its caller's register, which leaves the callback where a return would have taken its address from. */
KEEP static long add_pid(long number) { return number + getpid(); }
KEEP static void call_back(void (*callback)(void)) { sink = add_pid(sink), callback(), sink++; }
SCENARIO(saved_wild_call) { call_back((void (*)(void))(uintptr_t)0x123456789000); }
