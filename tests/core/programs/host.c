/* Loads the plug-in in arguments[3]. */
#include <dlfcn.h>

#include "scenario.h"

static void *function(const char *name, int flags) { return dlsym(dlopen(arguments[3], RTLD_NOW | flags), name); }

SCENARIO(deep_bound) {
    int *stale = ((int *(*)(void))function("make_and_free", RTLD_DEEPBIND))();
    sink = *stale; /* @access:deep_bound */
}

SCENARIO(deleted) {
    void *plugin = dlopen(arguments[3], RTLD_NOW);
    int *stale = ((int *(*)(void))dlsym(plugin, "make_and_free"))();
    unlink(arguments[3]);
    dlclose(plugin);
    dlopen("libm.so.6", RTLD_NOW);
    sink = *stale;
}

SCENARIO(set_up) { ((void (*)(void))function("set_up", 0))(); }

SCENARIO(lose) {
    for (int i = 0; i < (bug ? 2000 : 1); i++) ((void (*)(void))function("lose_one", 0))(); /* @alloc:lose */
}
