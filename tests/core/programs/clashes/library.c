/* One source for several libraries that bundle a codec. VERSION chooses its layout, and ENTRY names what is exported. */
#include <assert.h>
#include <stddef.h>

typedef struct {
#if VERSION >= 2
    long flags;
#endif
    const char *name;
} codec;

#ifdef WITH_TABLE
int codec_table[VERSION == 1 ? 4 : 64];
#endif

#ifdef WITH_LEVEL
#if VERSION == 1
int codec_level = 3;
#else
float codec_level = 3;
#endif
#endif

__attribute__((noinline)) int codec_initial(const codec *it) {
    return it->name[0];
}

int ENTRY(const char *name) {
#if defined WITH_TABLE
    return codec_table[1];
#elif defined WITH_LEVEL
    return codec_level;
#else
    codec it = {.name = name};
    return codec_initial(&it) + 1;
#endif
}
