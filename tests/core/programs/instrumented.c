/* Bugs that only a check of each access sees, and correct code that a rewritten module must run as before. */
#include <dlfcn.h>
#include <execinfo.h>
#include <setjmp.h>
#include <sys/time.h>
#include <ucontext.h>

#include "scenario.h"

#ifdef __x86_64__
#define STORE_WORDS(to, count) __asm__ volatile("rep stosq" : "+D"(to), "+c"(count) : "a"(0) : "memory")
#define LOAD(value, address) __asm__ volatile("mov (%%rdi), %%rax" : "=a"(value) : "D"(address))
#define LOAD_LENGTH 3
#define PC(machine) (machine).gregs[REG_RIP]
#define LOADED(machine) (machine).gregs[REG_RAX]
#else
#define STORE_WORDS(to, count) __asm__ volatile("1: str xzr, [%0], 8; sub %1, %1, 1; cbnz %1, 1b" : "+r"(to), "+r"(count) : : "memory")
#define LOAD(value, address) __asm__ volatile("ldr x9, [%1]; mov %0, x9" : "=r"(value) : "r"(address) : "x9")
#define LOAD_LENGTH 4
#define PC(machine) (machine).pc
#define LOADED(machine) (machine).regs[9]
#endif

/* Enough for a site to be busy, so that its blocks have no guard. */
enum { MANY = 50000 };

KEEP static char *busy_block(size_t size) {
    char *block = NULL;
    for (int i = 0; i < MANY; i++) free(block), block = malloc(size); /* @alloc */
    return memset(block, 1, size);
}

/* Shorter than a jump. */
KEEP static int first_of(const int *numbers) { return *numbers; } /* @access:tiny */

SCENARIO(padding_read) {
    volatile char *block = busy_block(21);
    sink = block[20 + bug]; /* @access:padding_read */
    free((void *)block);
}

SCENARIO(guarded_padding_read) {
    volatile char *block = malloc(21);
    sink = block[20 + bug]; /* @access:guarded_padding_read */
    free((void *)block);
}

SCENARIO(read_before) {
    volatile char *block = busy_block(24);
    sink = block[-bug]; /* @access:read_before */
    free((void *)block);
}

SCENARIO(guarded_read_far_before) {
    volatile char *block = malloc(24);
    sink = block[-200 * bug]; /* @access:guarded_read_far_before */
    free((void *)block);
}

SCENARIO(read_far_into_slack) {
    volatile char *block = busy_block(4200);
    sink = block[4100 + 600 * bug]; /* @access:read_far_into_slack */
    free((void *)block);
}

SCENARIO(vector_over_the_redzone) {
    typedef char vector __attribute__((vector_size(16), aligned(1)));
    char *blocks[8];
    for (int i = 0; i < 8; i++) blocks[i] = busy_block(40);
    vector loaded = *(volatile vector *)(blocks[3] + 24 + 12 * bug); /* @access:vector_over_the_redzone */
    sink = loaded[0];
    for (int i = 0; i < 8; i++) free(blocks[i]);
}

/* AArch64 loads both with one instruction. */
KEEP static int last_two(const int *numbers) { return numbers[2] ^ numbers[3]; } /* @access:second_of_a_pair */

SCENARIO(second_of_a_pair) {
    char *block = busy_block(16 - 4 * bug);
    sink = last_two((int *)block);
    free(block);
}

SCENARIO(repeated_store) {
    char *block = busy_block(40), *to = block;
    size_t count = 5 + bug;
    STORE_WORDS(to, count); /* @access:repeated_store */
    free(block);
}

SCENARIO(deep_read_after_free) {
    volatile char *block = busy_block(3000);
    if (bug) free((void *)block);
    sink = block[2000]; /* @access:deep_read_after_free */
    if (!bug) free((void *)block);
}

SCENARIO(read_after_shrinking) {
    volatile char *block = busy_block(3000);
    for (int i = 0; i < MANY; i++) block = realloc((void *)block, i % 2 ? 2600 : 3000);
    sink = block[2599 + 300 * bug]; /* @access:read_after_shrinking */
    free((void *)block);
}

SCENARIO(tiny) {
    char *block = busy_block(16);
    if (bug) free(block);
    sink = first_of((int *)block);
    if (!bug) free(block);
}

SCENARIO(write_then_free) {
    volatile char *block = busy_block(21);
    block[20 + bug] = 7; /* @access:write_then_free */
    free((void *)block);
}

static jmp_buf landing;

SCENARIO(after_longjmp) {
    volatile char *volatile block = busy_block(21);
    if (!setjmp(landing)) longjmp(landing, 1);
    sink = block[20 + bug]; /* @access:after_longjmp */
    free((void *)block);
}

static volatile int ticks, strangers, is_spinning;

KEEP void spin(volatile long *numbers) {
    while (ticks < 100) is_spinning = 1, numbers[1] += numbers[0];
    is_spinning = 0;
}

static int is_in(void *address, const char *function) {
    Dl_info place;
    return dladdr(address, &place) && place.dli_sname && strcmp(place.dli_sname, function) == 0;
}

KEEP void call_spin(long *numbers) { spin(numbers), sink++; }

static void on_tick(int signal, siginfo_t *info, void *context) {
    if (!is_spinning) return;
    void *frames[16];
    int depth = backtrace(frames, 16), callers = 0;
    for (int i = 0; i < depth; i++) callers += is_in(frames[i], "call_spin");
    strangers += callers != 1 || !is_in((void *)PC(((ucontext_t *)context)->uc_mcontext), "spin");
    ticks++;
}

SCENARIO(timer_sees_the_module) {
    void *first;
    backtrace(&first, 1);
    struct sigaction action = {.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO}, installed;
    sigaction(SIGALRM, &action, NULL), sigaction(SIGALRM, NULL, &installed);
    CHECK(installed.sa_sigaction == on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    long *numbers = calloc(2, sizeof *numbers);
    call_spin(numbers);
    CHECK(signal(SIGALRM, SIG_IGN) == (void *)on_tick && strangers == 0);
    free(numbers);
}

static void step_over(int signal, siginfo_t *info, void *context) {
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    CHECK(is_in((void *)PC(*machine), "try_to_read"));
    PC(*machine) += LOAD_LENGTH, LOADED(*machine) = 42;
}

KEEP long try_to_read(const long *address, const long *fallback) {
    long value;
    LOAD(value, address);
    return value + *fallback;
}

SCENARIO(handler_steps_over_a_fault) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = step_over, .sa_flags = SA_SIGINFO}, NULL);
    long *zero = calloc(1, sizeof *zero);
    CHECK(try_to_read((long *)8, zero) == 42 && try_to_read((long *)-4096, zero) == 42);
    free(zero);
}

static void release(void *block) { free(block), sink = 99; }

static void *spin_until_cancelled(void *unused) {
    long *numbers = calloc(2, sizeof *numbers);
    pthread_cleanup_push(release, numbers);
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    call_spin(numbers);
    pthread_cleanup_pop(0);
    return NULL;
}

SCENARIO(cancelled_at_any_instruction) {
    pthread_t thread;
    pthread_create(&thread, NULL, spin_until_cancelled, NULL);
    while (!is_spinning) usleep(100);
    pthread_cancel(thread), pthread_join(thread, NULL);
    CHECK(sink == 99);
}

SCENARIO(reloaded) {
    for (int round = 0; round < 20; round++) {
        setenv("OVERRUN", bug && round == 19 ? "1" : "0", 1);
        void *library = dlopen(arguments[3], RTLD_NOW);
        CHECK(library);
        dlclose(library);
    }
}

SCENARIO(in_a_child) {
    volatile char *block = busy_block(21);
    if (fork() == 0) _exit(block[20 + bug] & 0); /* @access:in_a_child */
    wait(NULL), free((void *)block);
}
