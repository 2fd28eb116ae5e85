/* A library that has an unwinder's functions, and that nothing is linked to. */
#include <stdlib.h>

void __register_frame(void *table) { abort(); }
void __deregister_frame(void *table) { abort(); }
