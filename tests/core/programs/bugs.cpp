#include <new>
#include <string>

#include "scenario.h"

SCENARIO(array_to_delete) {
    int *volatile values = new int[10]; // @alloc:array_to_delete
    if (bug) delete values; // @access:array_to_delete
    else delete[] values;
}

SCENARIO(new_to_free) {
    long *volatile value = new long; // @alloc:new_to_free
    if (bug) free(value); // @access:new_to_free
    else delete value;
}

SCENARIO(element_to_delete) {
    std::string *volatile names = new std::string[3]; // @alloc:element_to_delete
    if (bug) delete names; // @access:element_to_delete
    else delete[] names;
}

static int handler_calls;

static void give_up_at_third_call() {
    if (++handler_calls == 3) throw std::bad_alloc();
}

SCENARIO(new_handler) {
    volatile size_t absurd = size_t(1) << 60;
    std::set_new_handler(give_up_at_third_call);
    try {
        sink = long(new char[absurd]);
    } catch (const std::bad_alloc &) {
    }
    CHECK(handler_calls == 3);
    handler_calls = 0;
    CHECK(operator new(absurd, std::align_val_t(64), std::nothrow) == nullptr && handler_calls == 3);
}

static int attempts;

static void *use_static(void *) {
    for (;;) try {
        static int value = (usleep(2000), ++attempts < 3 ? throw 1 : 7);
        return reinterpret_cast<void *>(value);
    } catch (int) {
    }
}

SCENARIO(throwing_static) {
    pthread_t threads[8];
    for (auto &thread : threads) pthread_create(&thread, nullptr, use_static, nullptr);
    for (auto &thread : threads) {
        void *value;
        CHECK(pthread_join(thread, &value) == 0 && value == reinterpret_cast<void *>(7));
    }
    CHECK(attempts == 3);
}

static void *block_in_read(void *descriptor) {
    struct Cleanup { ~Cleanup() { sink = 1; } } cleanup;
    std::string buffer(100, ' ');
    return reinterpret_cast<void *>(read(long(descriptor), buffer.data(), buffer.size()));
}

SCENARIO(cancel) {
    int ends[2];
    pthread_t thread;
    void *result;
    CHECK(pipe(ends) == 0);
    pthread_create(&thread, nullptr, block_in_read, reinterpret_cast<void *>(ends[0]));
    pthread_cancel(thread);
    CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED && sink == 1);
}

#ifdef OWN_OPERATORS
static long own_blocks;
void *operator new(size_t size) { return own_blocks++, static_cast<char *>(malloc(size + 16)) + 16; }
void operator delete(void *block) noexcept { own_blocks--, free(static_cast<char *>(block) - 16); }

SCENARIO(replaced_operators) {
    long before = own_blocks;
    int *volatile one = new int, *volatile many = new int[4];
    CHECK(own_blocks == before + 2);
    delete one;
    delete[] many;
    CHECK(own_blocks == before);
}
#endif
