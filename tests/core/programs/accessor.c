/* Its only access is in a function of a few bytes. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noipa)) char *make(void) { return calloc(13, 1); } /* @alloc */

__attribute__((noipa)) char get(char *place) { return *place; } /* @access */

__attribute__((noipa)) void show(char *block, const char *index) { printf("%d\n", get(block + atoi(index))), free(block); }

__attribute__((noipa)) void *unused(int size) { return realloc(calloc(size, 3), size * 7 + 1000); }

/* Out of a short jump's reach, since its own access would leave room. */
__attribute__((aligned(1024))) int main(int count, char **arguments) { return show(make(), arguments[1]), 0; }
