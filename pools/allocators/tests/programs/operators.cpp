// Uses every form of `new` and `delete`. The argument is the form whose block is overrun, or "none".
#include <cstdint>
#include <cstdio>
#include <new>
#include <string>

struct alignas(128) Wide {
    char bytes[128];
};

static int handled;

static void touch(void *block, size_t size, bool overruns) {
    static_cast<volatile char *>(block)[size - 1 + overruns] = 1;  // @access
}

static bool runs_out_of_memory() {
    volatile size_t vast = SIZE_MAX / 4;
    std::set_new_handler([] {
        handled++;
        std::set_new_handler(nullptr);
    });
    try {
        touch(::operator new(vast), 1, false);
    } catch (const std::bad_alloc &) {
        return handled == 1 && !::operator new(vast, std::nothrow);
    }
    return false;
}

extern "C" int use_operators(const char *argument) {
    std::string form = argument;
    auto *one = new long;
    auto *row = new char[24];
    auto *modest = new (std::nothrow) char[40];
    auto *wide = new Wide;
    touch(one, sizeof(long), form == "one");
    touch(row, 24, form == "row");
    touch(modest, 40, form == "nothrow");
    touch(wide, sizeof(Wide), form == "aligned");
    bool is_aligned = reinterpret_cast<uintptr_t>(wide) % alignof(Wide) == 0;
    delete one;
    delete[] row;
    delete[] modest;
    delete wide;
    return std::printf("%d %d\n", is_aligned, form == "exhausting" && runs_out_of_memory()) < 0;
}
