// Eight threads read a freed block at once, each at a place of its own.
#include <pthread.h>
#include <stdlib.h>

static pthread_barrier_t start;

#define READER(name) \
    static void *name(void *unused) { \
        volatile char *block = malloc(8); \
        free((void *)block); \
        pthread_barrier_wait(&start); \
        return (char *)unused + block[0]; \
    }
READER(a)
READER(b)
READER(c)
READER(d)
READER(e)
READER(f)
READER(g)
READER(h)

int main(void) {
    void *(*readers[])(void *) = {a, b, c, d, e, f, g, h};
    pthread_t threads[8];
    pthread_barrier_init(&start, NULL, 8);
    for (int i = 0; i < 8; i++) pthread_create(&threads[i], NULL, readers[i], NULL);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
}
