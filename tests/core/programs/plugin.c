#include <pthread.h>
#include <stdlib.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;

static void lose_tables(void) {
    for (int i = 0; i < 10; i++) *(volatile char *)malloc(64) = 0;
}

void set_up(void) { pthread_once(&once, lose_tables); }

void lose_one(void) { *(volatile char *)malloc(32) = 0; }

int *make_and_free(void) {
    int *volatile value = malloc(sizeof *value); /* @alloc */
    free(value); /* @free */
    return value;
}
