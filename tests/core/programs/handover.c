// One thread allocates a block, a second frees it, and a third reads it after the given microseconds.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

static int *block;
static sem_t ready, freed;
static long pause_length;

static void *reader(void *unused) {
    free(calloc(1, (size_t)unused + 1));
    sem_post(&ready);
    while (sem_trywait(&freed)) usleep(50);
    usleep(pause_length);
    exit(*block); // @access
}

static void *cleaner(void *unused) {
    pthread_setname_np(pthread_self(), "cleaner");
    sem_wait(&ready);
    free(block); // @free
    sem_post(&freed);
    pause();
    return unused;
}

int main(int count, char **arguments) {
    pause_length = count > 1 ? atol(arguments[1]) : 0;
    sem_init(&ready, 0, 0);
    sem_init(&freed, 0, 0);
    block = calloc(4, sizeof *block); // @alloc
    pthread_t thread;
    pthread_create(&thread, NULL, cleaner, NULL);
    pthread_create(&thread, NULL, reader, NULL);
    pthread_join(thread, NULL);
}
