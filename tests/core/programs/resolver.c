/* A library whose IFUNC resolver calls hooked functions before the loader has relocated seamsan's library. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int right(void) { return 1; }
static int wrong(void) { return 0; }

static int with_memset(void) {
    char bytes[64];
    return strlen(memset(memset(bytes, 0, 64), 'x', 5)) == 5;
}

static int with_getenv(void) { return !getenv("NO_SUCH_VARIABLE"); }
static int with_open(void) { return close(open("/proc/cpuinfo", O_RDONLY)) == 0; }

static int with_malloc(void) {
    void *block = malloc(100);
    return free(block), block != NULL;
}

static int (*resolve(void))(void) { return FIRST() && with_memset() && with_malloc() && with_open() ? right : wrong; }
static int chosen(void) __attribute__((ifunc("resolve")));
int is_resolved(void) { return chosen(); }
