/* A program of named scenarios: `program NAME bug` has the bug, and `program NAME fixed` is its silent twin. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int bug;
static const char *wanted;
static char **arguments;
static volatile long sink;

#define CHECK(holds) ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #holds), _exit(1)))
#define KEEP __attribute__((noipa))

static struct { const char *name; void (*run)(void); } scenarios[64];
static int scenario_count;

#define SCENARIO(title)                                                   \
    KEEP static void title(void);                                         \
    __attribute__((constructor)) static void add_##title(void) {          \
        scenarios[scenario_count].name = #title;                          \
        scenarios[scenario_count++].run = title;                          \
    }                                                                     \
    KEEP static void title(void)

int main(int count, char **given) {
    arguments = given;
    wanted = given[1];
    bug = count > 2 && strcmp(given[2], "bug") == 0;
    for (int i = 0; i < scenario_count; i++) {
        if (strcmp(scenarios[i].name, wanted) != 0) continue;
        scenarios[i].run();
        puts("done");
        return 0;
    }
    return 2;
}
