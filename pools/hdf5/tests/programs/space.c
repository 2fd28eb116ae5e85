/* Keeps the address of a dataspace, which HDF5 takes from a free list. */
#include <stdint.h>

int64_t H5Screate(int);
int H5Sclose(int64_t);
void *H5I_object(int64_t);

int main(void) {
    int64_t space = H5Screate(0); /* @alloc */
    volatile char *object = H5I_object(space);
    H5Sclose(space);   /* @free */
    return object[16]; /* @access */
}
