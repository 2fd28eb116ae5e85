/* Keeps a number in a block of the allocator that the compiler's options name. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(JEMALLOC)
void *mallocx(size_t, int), *rallocx(void *, size_t, int), sdallocx(void *, size_t, int);
size_t sallocx(void *, int);
#define ALLOCATE(size) mallocx(size, 6 | 64)
#define GROW(block, size) rallocx(block, size, 6 | 64)
#define MEASURE(block) sallocx(block, 0)
#define RELEASE(block, size) sdallocx(block, size, 6)
#define ALLOCATE_APART(size) mallocx(size, 6 | 1 << 20)
#elif defined(MIMALLOC)
void *mi_zalloc_aligned(size_t, size_t), *mi_rezalloc_aligned(void *, size_t, size_t), mi_free(void *);
void *mi_heap_new(void), *mi_heap_malloc(void *, size_t);
size_t mi_usable_size(void *);
#define ALLOCATE(size) mi_zalloc_aligned(size, 64)
#define GROW(block, size) mi_rezalloc_aligned(block, size, 64)
#define MEASURE(block) mi_usable_size(block)
#define RELEASE(block, size) mi_free(block)
#define ALLOCATE_APART(size) mi_heap_malloc(mi_heap_new(), size)
#else
void *tc_memalign(size_t, size_t), *tc_realloc(void *, size_t), *tc_valloc(size_t), tc_free(void *);
size_t tc_malloc_size(void *);
#define ALLOCATE(size) memset(tc_memalign(64, size), 0, size)
#define GROW(block, size) tc_realloc(block, size)
#define MEASURE(block) tc_malloc_size(block)
#define RELEASE(block, size) tc_free(block)
#define ALLOCATE_APART(size) tc_valloc(size)
#endif

int store(int bug) {
    volatile long *small = ALLOCATE(24);
    int is_right = (uintptr_t)small % 64 == 0 && small[2] == 0;
    small[0] = 7;
    volatile long *large = GROW((void *)small, 4000); /* @alloc */
    memset((char *)large + 8, 1, MEASURE((void *)large) - 8);
    long stored = large[0];
    RELEASE((void *)large, 4000); /* @free */
    if (bug) stored = large[0];   /* @access */
    /* The allocator makes this block itself, and must get it back. */
    void *apart = ALLOCATE_APART(100);
    is_right &= MEASURE(apart) >= 100;
    RELEASE(apart, 100);
    printf("%ld %d\n", stored, is_right);
    return 0;
}
