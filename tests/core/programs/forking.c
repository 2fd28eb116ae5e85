/* forking SCENARIO: a thread holds a lock, or OpenMP has threads, while the process forks. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static sem_t holding;

static void *hold(void *unused) {
    pthread_mutex_lock(&mutex);
    pthread_rwlock_wrlock(&table);
    sem_post(&holding);
    for (;;) pause();
}

static void *idle(void *unused) {
    for (;;) pause();
}

static void *pass_gate(void *unused) {
    pthread_mutex_lock(&gate);
    return NULL;
}

static long count_threads(void) {
    long count = 0;
#pragma omp parallel num_threads(2) reduction(+ : count)
    count++;
    return count;
}

static void in_child(const char *scenario) {
    pthread_t thread;
    if (strcmp(scenario, "crowded") == 0) pthread_create(&thread, NULL, idle, NULL);
    if (strcmp(scenario, "mutex") == 0 || strcmp(scenario, "crowded") == 0) {
        pthread_mutex_lock(&mutex); /* @access:mutex @access:crowded */
    } else if (strcmp(scenario, "table") == 0) {
        pthread_rwlock_rdlock(&table); /* @access:table */
    } else if (strcmp(scenario, "openmp") == 0) {
        printf("%ld\n", count_threads());
    } else {
        /* A long wait for a lock that the forking thread brought along. */
        pthread_create(&thread, NULL, pass_gate, NULL);
        usleep(900 * 1000);
        pthread_mutex_unlock(&gate);
        pthread_join(thread, NULL);
    }
}

int main(int argc, char **argv) {
    pthread_t holder;
    sem_init(&holding, 0, 0);
    pthread_create(&holder, NULL, hold, NULL);
    sem_wait(&holding);
    count_threads();
    pthread_mutex_lock(&gate);
    pid_t child = fork(); /* the fork */
    if (child == 0) {
        in_child(argv[1]);
        _exit(0);
    }
    int status;
    waitpid(child, &status, 0);
    return status != 0;
}
