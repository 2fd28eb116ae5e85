// A C++ library for neighbours.c.
#include <cstdlib>

#ifdef OWN_OPERATORS
static long own_blocks;
__attribute__((noipa)) void *operator new(size_t size) { return own_blocks++, static_cast<char *>(malloc(size + 16)) + 16; }
__attribute__((noipa)) void operator delete(void *block) noexcept { own_blocks--, free(static_cast<char *>(block) - 16); }

static int *volatile made_by_constructor = new int;

extern "C" long uses_own_operators() {
    long before = own_blocks;
    int *volatile many = new int[4];
    bool is_counted = before > 0 && own_blocks == before + 1;
    delete[] many;
    delete made_by_constructor;
    return is_counted && own_blocks == before - 1;
}
#endif

extern "C" {
long *make() { return new long(1); }
long *make_many() { return new long[3](); }
void drop(long *value) { operator delete(value); }
void drop_many(long *values) { delete[] values; }

void __register_frame(void *), __deregister_frame(void *);
void *_Unwind_Find_FDE(void *, void *);

long registers_with_libgcc() {
    static char code[16];
    static struct __attribute__((packed, aligned(8))) {
        unsigned cie_length = 12, cie_id = 0;
        unsigned char cie[8] = {1, 0, 1, 0x78, 16};
        unsigned length = 20, distance_to_cie = 20;
        char *start = code;
        size_t size = sizeof code;
        unsigned end = 0;
    } table;
    void *bases[3];
    __register_frame(&table);
    bool is_found = _Unwind_Find_FDE(code + 1, bases) == &table.length;
    __deregister_frame(&table);
    return is_found && !_Unwind_Find_FDE(code + 1, bases);
}
}
