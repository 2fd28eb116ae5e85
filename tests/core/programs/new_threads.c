/* Threads that never allocate. */
#include <semaphore.h>

#include "scenario.h"

KEEP static long descend(long depth) { return depth == 0 ? 0 : descend(depth - 1) + sink; } /* @access:deep */
KEEP static void *descend_far(void *unused) { return (void *)descend(-1); }

SCENARIO(deep) {
    pthread_t thread;
    pthread_create(&thread, NULL, descend_far, NULL);
    pthread_join(thread, NULL);
}

KEEP static long with_arrays(long depth) {
    volatile char array[3000] = {0};
    return depth == 0 ? 0 : with_arrays(depth - 1) + array[0];
}

SCENARIO(openmp) {
#pragma omp parallel num_threads(2)
    sink = with_arrays(200);
}

static sem_t started;

KEEP static void *spin(void *unused) {
    for (sem_post(&started);;) sink++;
}

SCENARIO(deep_in_company) {
    pthread_t thread;
    pthread_create(&thread, NULL, spin, NULL);
    sem_wait(&started);
    descend(-1);
}

/* It overwrites its registers and its stack, so that only the C library would still have its argument. */
KEEP static void *forget_argument(void *argument) {
    volatile char cover[16384];
    for (int index = 0; index < sizeof cover; index++) cover[index] = 0;
    for (sem_post(&started);;) pause();
}

KEEP static void start_with_block(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, forget_argument, malloc(100));
    sem_wait(&started);
}

SCENARIO(arguments_of_running_threads) {
    for (int count = 0; count < 12; count++) start_with_block();
}
