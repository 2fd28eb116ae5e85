/* Correct: allocates in a coroutine whose stack has just enough room left for the C library's malloc. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { PAGE = 4096, ROOM = 400 };

static void work(void) {
    volatile char rows[PAGE - ROOM];
    rows[0] = 1;
    free(malloc(24));
    rows[0] = 2;
}

static char *above_closed_page(void) {
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages, PAGE, PROT_NONE);
    return pages + PAGE;
}

int main(int argc, char **argv) {
    static ucontext_t caller, coroutine;
    int is_in_heap = !strcmp(argv[1], "heap");
    char *stack = is_in_heap ? malloc(PAGE) : above_closed_page();
    free(malloc(24));
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = PAGE};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, work, 0);
    swapcontext(&caller, &coroutine);
    if (is_in_heap) free(stack);
    return puts("done") < 0;
}
