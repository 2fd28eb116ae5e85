// Keeps blocks in a mapping of 16 TiB, of which it touches a page in each, and loses one.
#include <stdlib.h>
#include <sys/mman.h>

int main(void) {
    const size_t words = 1ul << 37;
    void *volatile *table = mmap(0, 16 * words * 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    table[3] = malloc(24); // @alloc
    for (size_t part = 1; part <= 16; part++) table[part * words - 1] = malloc(40);
    table[3] = 0;
}
