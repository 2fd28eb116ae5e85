// As a library, it has one scratch buffer for all callers. As a program, it calls that from two threads.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef LIBRARY
static int *volatile scratch;

__attribute__((visibility("default"))) int convert(int number) {
    scratch = malloc(sizeof *scratch);
    *scratch = number;
    usleep(200);
    number = *scratch;
    free(scratch);
    scratch = NULL;
    return number;
}
#else
int convert(int number);

static void *work(void *unused) {
    for (int round = 0; round < 100; round++) convert(round);
    return NULL;
}

int main(void) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}
#endif
