/* A service that takes a request each millisecond, and keeps or loses what it makes for it. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { REQUESTS = 2000, BYTES = 16000 };

char *sessions[REQUESTS];

__attribute__((noinline)) static char *open_session(void) {
    return memset(malloc(BYTES), 1, BYTES); /* @alloc:kept */
}

__attribute__((noinline)) static void lose_replies(void) {
    for (int i = 0; i < 100; i++) {
        char *volatile reply = malloc(100); /* @alloc:lost */
        reply = NULL;
    }
}

/* The innermost block is the oldest. */
__attribute__((noinline)) static void lose_handle(void) {
    void *volatile data = malloc(1000000);
    void *volatile *tensor = malloc(16);
    *tensor = data;
    void *volatile *volatile handle = malloc(8); /* @alloc:handle */
    *handle = (void *)tensor;
    handle = NULL, data = NULL;
}

static void serve(const char *shape) {
    for (int request = 0; request < REQUESTS; request++) {
        int place = !strcmp(shape, "levels") ? request % (REQUESTS / 4) : request;
        if (!strcmp(shape, "sawtooth") && request % 300 == 299)
            for (int i = 0; i < REQUESTS; i++) free(sessions[i]), sessions[i] = NULL;
        if (!strcmp(shape, "maps") && request % 20 == 0)
            mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); /* @alloc:maps */
        if (!strcmp(shape, "maps")) place = 0;
        free(sessions[place]);
        sessions[place] = open_session();
        usleep(1000);
    }
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "serve")) {
        serve(argv[2]);
        if (argc > 3) raise(SIGKILL);
    } else if (!strcmp(argv[1], "handles")) {
        for (int i = 0; i < 10; i++) lose_handle();
    } else if (!strcmp(argv[1], "signal")) {
        if (argc > 3) lose_replies();
        raise(atoi(argv[2]));
    } else {
        /* Each byte of the input is a batch of requests, and between them the process is idle. */
        char byte;
        for (int opened = 0; read(0, &byte, 1) == 1;) {
            for (int i = 0; i < 500; i++) sessions[opened++] = open_session();
            lose_replies();
            printf("%d\n", getpid());
            fflush(stdout);
        }
    }
    puts("done");
}
