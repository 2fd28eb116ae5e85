#include <pthread.h>

long passengers;

static void *count(void *gate) {
    for (int i = 0; i < 20000000; i++)
        passengers += 1;
    return gate;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, count, NULL);
    count(NULL);
    pthread_join(other, NULL);
}
