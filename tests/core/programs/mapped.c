/* Maps files, and keeps a pointer into one. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BYTES = 8192 };

__attribute__((noinline)) static char *map(char first, char *wanted) {
    FILE *file = tmpfile();
    pwrite(fileno(file), &first, 1, 0), ftruncate(fileno(file), BYTES);
    int flags = MAP_PRIVATE | (wanted ? MAP_FIXED_NOREPLACE : 0);
    char *bytes = mmap(wanted, BYTES, PROT_READ, flags, fileno(file), 0); /* @alloc */
    fclose(file);
    return bytes;
}

int main(int count, char **arguments) {
    volatile char *old = map('a', NULL);
    munmap((char *)old, BYTES); /* @free */
    if (!strcmp(arguments[1], "msync")) return printf("%d\n", msync((char *)old, BYTES, MS_ASYNC)) < 0;
    if (!strcmp(arguments[1], "mincore")) return printf("%d\n", mincore((char *)old, BYTES, (unsigned char[2]){0})) < 0;
    char *new = map('b', strcmp(arguments[1], "again") ? NULL : (char *)old);
    printf("%c\n", old[0]); /* @access */
    return new == MAP_FAILED;
}
