/* A library that wraps functions which seamsan uses or hooks too, and counts the calls. */
#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>

int wrapped_calls;

#ifdef IN_CONSTRUCTOR
#define REAL(name) real_##name
#else
#define REAL(name) (real_##name ?: (real_##name = dlsym(RTLD_NEXT, #name)))
#endif

#define WRAP(result, name, parameters, arguments)                                                   \
    static result(*real_##name) parameters;                                                         \
    __attribute__((constructor)) static void find_##name(void) { real_##name = dlsym(RTLD_NEXT, #name); } \
    result name parameters { return wrapped_calls++, REAL(name) arguments; }

WRAP(void *, memset, (void *to, int byte, size_t size), (to, byte, size))
WRAP(void *, memcpy, (void *to, const void *from, size_t size), (to, from, size))
WRAP(int, bcmp, (const void *one, const void *other, size_t size), (one, other, size))
WRAP(size_t, strlen, (const char *text), (text))
WRAP(int, sigaction, (int signal, const struct sigaction *new, struct sigaction *old), (signal, new, old))
