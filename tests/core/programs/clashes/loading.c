/* loading SCOPE FIRST SECOND [null]: loads two libraries and calls the second. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    int scope = strcmp(argv[1], "global") == 0 ? RTLD_GLOBAL : RTLD_LOCAL;
    dlopen(argv[2], RTLD_LAZY | scope); /* the first */
    void *second = dlopen(argv[3], RTLD_LAZY);
    int (*entry)(const char *) = dlsym(second, "second");
    printf("%d\n", entry(argc > 4 ? NULL : "gzip"));
    return 0;
}
