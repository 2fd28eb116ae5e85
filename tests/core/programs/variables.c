// Overflows of locals and globals. The arguments are a scenario, and "bug" or "fixed".
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile int extra, result;
int weights[8];
int after_weights[8];
char title[12];

APART static int sum(const int *numbers, int count) {
    int total = 0;
    for (int i = 0; i < count; i++) total += numbers[i];
    return total;
}

APART static int local_loop(void) {
    int squares[10];
    for (int i = 0; i < 10 + extra; i++)
        squares[i] = i * i; // @access:local_loop
    return sum(squares, 10);
}

APART static int global_index(void) {
    int total = 0;
    for (int i = 0; i < 8 + extra; i++)
        total += weights[i]; // @access:global_index
    return total + after_weights[extra];
}

APART static int copy_to_local(void) {
    char name[16];
    memcpy(name, "a name that is too long", 16 + 4 * extra); // @access:copy_to_local
    return name[extra];
}

APART static int read_to_local(void) {
    char magic[4];
    int file = open("/dev/zero", O_RDONLY);
    return read(file, magic, 4 + 2 * extra) + close(file); // @access:read_to_local
}

APART static int format_to_global(void) {
    return extra + sprintf(title, "%s %d", "chapter", extra ? 12345 : 1); // @access:format_to_global
}

APART static int format_to_heap(void) {
    char *line = malloc(12);
    int length = sprintf(line, "%s %d", "chapter", extra ? 12345 : 1); // @access:format_to_heap
    free(line);
    return length;
}

APART static void remember(int **place) {
    int deep[200] = {7};
    *place = deep;
    extra += 0 * sum(deep, 200);
}

APART static int returned_frame(void) {
    static int kept = 7;
    int *place = &kept;
    if (extra) remember(&place);
    return *(volatile int *)place; // @access:returned_frame
}

APART static int shared_slot(void) {
    int total = 0;
    if (!extra) {
        int large[40];
        for (int i = 0; i < 40 + extra; i++) large[i] = i;
        total += sum(large, 40);
    }
    {
        int small[4];
        for (int i = 1; i <= 4 + extra; i++) small[i - 1] = i;
        total += sum(small, 4);
    }
    return total;
}

int main(int argc, char **argv) {
    extra = !strcmp(argv[2], "bug");
#define RUN(name) if (!strcmp(argv[1], #name)) result = name()
    RUN(local_loop);
    RUN(global_index);
    RUN(copy_to_local);
    RUN(read_to_local);
    RUN(format_to_global);
    RUN(format_to_heap);
    RUN(returned_frame);
    RUN(shared_slot);
    puts("done");
}
