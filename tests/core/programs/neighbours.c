/* Programs that work with other libraries, which arguments[3] and on name. */
#include <dlfcn.h>

#include "scenario.h"

#define WEAK __attribute__((weak))
int is_resolved(void) WEAK;
void __lsan_ignore_object(void *) WEAK, __lsan_disable(void) WEAK, __lsan_enable(void) WEAK;
void __lsan_register_root_region(void *, size_t) WEAK, __lsan_unregister_root_region(void *, size_t) WEAK;

static void use_block(void) {
    char *volatile block = calloc(24, 1); // @alloc:use
    free(block); // @free:use
    if (bug) sink = *block; // @access:use
}

static void ignore(int signal) {}

SCENARIO(wrapped) {
    int *calls = dlsym(RTLD_DEFAULT, "wrapped_calls"), before = *calls;
    char bytes[8];
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = ignore}, NULL);
    sink = strlen(memset(bytes, 0, sizeof bytes));
    use_block();
    CHECK(*calls == before + 3);
}

SCENARIO(resolved) { CHECK(is_resolved()), use_block(); }

static void *opened(int place, int flags) {
    void *library = dlopen(arguments[place], flags);
    return CHECK(library), library;
}

static long call(void *library, const char *name, long argument) { return ((long (*)(long))dlsym(library, name))(argument); }

SCENARIO(own_operators) { CHECK(call(opened(3, RTLD_NOW), "uses_own_operators", 0)); }
SCENARIO(own_operators_bound_lazily) { CHECK(call(opened(3, RTLD_LAZY), "uses_own_operators", 0)); }
SCENARIO(own_operators_at_start) { CHECK(call(RTLD_DEFAULT, "uses_own_operators", 0)); }

SCENARIO(deep_bound) {
    void *plain = opened(3, RTLD_NOW), *deep = opened(4, RTLD_NOW | RTLD_DEEPBIND);
    for (int i = 0; i < 3; i++) {
        call(deep, "drop", call(plain, "make", 0)), call(plain, "drop", call(deep, "make", 0));
        call(deep, "drop_many", call(plain, "make_many", 0)), call(plain, "drop_many", call(deep, "make_many", 0));
    }
    if (bug) free((void *)call(plain, "make", 0)), sink++;
}

SCENARIO(second_unwinder) {
    opened(3, RTLD_NOW);
    CHECK(call(opened(4, RTLD_NOW), "registers_with_libgcc", 0));
}

SCENARIO(namespace) { CHECK(dlmopen(LM_ID_NEWLM, arguments[3], RTLD_NOW)); }

SCENARIO(unloading) {
    for (int i = 0; i < 3; i++) dlclose(opened(3, RTLD_NOW)), use_block();
    char *name = strdup("ABCDEFGHIJKLMNO");
    CHECK(!getenv(name)), free(name);
}

SCENARIO(declared) {
    int file = fileno(tmpfile());
    CHECK(ftruncate(file, 4096) == 0);
    void **shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    __lsan_register_root_region(shared, 4096);
    *shared = malloc(30); // @alloc:declared
    if (bug) __lsan_unregister_root_region(shared, 4096);
    __lsan_ignore_object(malloc(10));
    __lsan_disable(), sink = !malloc(20), __lsan_enable();
}

SCENARIO(meter) {
    struct mallinfo2 before = mallinfo2();
    void *small = malloc(5000), *large = malloc(1 << 20);
    struct mallinfo2 after = mallinfo2();
    CHECK(after.uordblks >= before.uordblks + 5000 && after.hblkhd >= before.hblkhd + (1 << 20));
    CHECK(mallinfo().uordblks == after.uordblks);
    free(small), free(large);
    CHECK(mallinfo2().uordblks < after.uordblks && mallinfo2().hblkhd == before.hblkhd);
}

static int is_turned_off;
int __lsan_is_turned_off(void) { return is_turned_off; }
const char *__lsan_default_suppressions(void) { return "# The table is made once.\nleak:make_table\n"; }

KEEP static void make_table(void) { sink = !malloc(10); }
KEEP static void make_row(void) { sink = !malloc(10); } // @alloc:built_in_rules

SCENARIO(built_in_rules) { make_table(), bug ? make_row() : (void)0; }
SCENARIO(turned_off) { make_row(), is_turned_off = 1; }
