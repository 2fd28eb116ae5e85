// Correct uses of the rest of each allocator's interface. Every check holds in a plain run.
#include <cassert>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

static const char TEXT[] = "what the block holds";

static char *filled(void *block) { return std::strcpy(static_cast<char *>(block), TEXT); }
static bool is_kept(void *block) { return block && std::strcmp(static_cast<char *>(block), TEXT) == 0; }

#if defined(JEMALLOC)
#include <jemalloc/jemalloc.h>

static void use() {
    void *block = mallocx(40, 0);
    unsigned arena = -1, usual, own;
    size_t size = sizeof arena, numbers[2], count = 2;
    assert(mallctl("arenas.lookup", &arena, &size, &block, sizeof block) == 0 && arena < 4096);
    assert(mallctlnametomib("arenas.lookup", numbers, &count) == 0);
    assert(mallctlbymib(numbers, count, &arena, &size, &block, sizeof block) == 0);
    size_t usage[3], usage_size = sizeof usage;
    assert(mallctl("experimental.utilization.batch_query", usage, &usage_size, &block, sizeof block) == 0);
    dallocx(block, 0);

    assert(mallctl("arenas.create", &own, &size, nullptr, 0) == 0);
    assert(mallctl("thread.arena", &usual, &size, &own, sizeof own) == 0);
    block = mallocx(40, MALLOCX_TCACHE_NONE);
    assert(mallctl("arenas.lookup", &arena, &size, &block, sizeof block) == 0 && arena == own);
    assert(mallctl("thread.arena", nullptr, nullptr, &usual, sizeof usual) == 0);
}
#elif defined(MIMALLOC)
#include <mimalloc.h>

static char *fresh() { return filled(mi_malloc(40)); }

static void use() {
    mi_heap_t *usual = mi_heap_get_default(), *own = mi_heap_new();
    char *block = fresh();
    assert(mi_check_owned(block) && mi_heap_contains_block(usual, block) && !mi_heap_contains_block(own, block));
    assert(mi_reallocarr(&block, 10, 100) == 0 && is_kept(block));
    mi_free(block);
    void *resized[] = {
        mi_realloc_aligned_at(fresh(), 500, 64, 8),
        mi_recalloc_aligned(fresh(), 5, 100, 64),
        mi_aligned_offset_recalloc(fresh(), 5, 100, 64, 8),
        mi_heap_reallocf(usual, fresh(), 500),
        mi_heap_rezalloc_aligned(usual, fresh(), 500, 64),
        mi_heap_recalloc(usual, fresh(), 5, 100),
    };
    assert((reinterpret_cast<uintptr_t>(resized[0]) + 8) % 64 == 0 && static_cast<char *>(resized[5])[499] == 0);
    for (void *it : resized) assert(is_kept(it)), mi_free(it);

    void *moved = mi_heap_realloc(own, fresh(), 4000);
    assert(is_kept(moved) && mi_heap_contains_block(own, moved));
    mi_heap_set_default(own);
    for (int i = 0; i < 20; i++) assert(mi_heap_contains_block(own, fresh())), filled(std::malloc(40));
    mi_heap_set_default(usual);
    mi_heap_destroy(own);
}
#else
#include <gperftools/malloc_extension.h>
#include <gperftools/malloc_extension_c.h>
#include <gperftools/tcmalloc.h>

static void use() {
    MallocExtension *extension = MallocExtension::instance();
    void *block = tc_malloc(40);
    assert(extension->GetAllocatedSize(block) >= 40 && extension->GetOwnership(block) == MallocExtension::kOwned);
    assert(MallocExtension_GetOwnership(block) == MallocExtension_kOwned);
    tc_delete_nothrow(block, std::nothrow);
    tc_delete_aligned(tc_memalign(64, 40), std::align_val_t(64));
}
#endif

int main() {
    use();
    std::puts("done");
}
