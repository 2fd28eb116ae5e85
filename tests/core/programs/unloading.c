/* unloading LIBRARY SCENARIO. With -DPLUGIN it is that library. */
#ifdef PLUGIN
const char title[] = "spelling";

int count_words(void) {
    return 3;
}
#else
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    void *plugin = dlopen(argv[1], RTLD_NOW); /* @alloc:call @alloc:data */
    int (*count_words)(void) = dlsym(plugin, "count_words");
    const volatile char *title = dlsym(plugin, "title");
    if (strcmp(argv[2], "held") == 0) dlopen(argv[1], RTLD_NOW);
    dlclose(plugin); /* @free:call @free:data */
    if (strcmp(argv[2], "data") == 0) {
        return title[0] == 0; /* @access:data */
    }
    printf("%d\n", count_words()); /* @access:call */
    return 0;
}
#endif
