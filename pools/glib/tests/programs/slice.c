#include <stddef.h>

void *g_slice_alloc0(size_t), g_slice_free1(size_t, void *);

int main(void) {
    volatile int *slice = g_slice_alloc0(32); /* @alloc */
    g_slice_free1(32, (void *)slice);         /* @free */
    return slice[7];                          /* @access */
}
