#include <stdlib.h>
#include <string.h>

struct route { char **stops; int count; };

struct route *route_new(void) {
    return calloc(1, sizeof(struct route));
}

char **route_add(struct route *route, const char *name) {
    route->stops = realloc(route->stops, (route->count + 1) * sizeof(char *));
    route->stops[route->count++] = strdup(name);
    return route->stops;
}

size_t name_length(char **stops, int index) {
    return strlen(stops[index]);
}

void route_free(struct route *route) {
    while (route->count > 0)
        free(route->stops[--route->count]);
    free(route->stops);
    free(route);
}
