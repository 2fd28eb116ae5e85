#include <stdlib.h>

struct stop { int minutes; struct stop *next; };

int main(void) {
    struct stop *first = malloc(sizeof *first);
    first->minutes = 5;
    for (struct stop *stop = first; stop; stop = stop->next)
        stop->minutes += 1;
    free(first);
}
