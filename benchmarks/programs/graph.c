/* Builds a graph of adjacency lists, and searches it breadth first from many nodes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NODES = 20000, DEGREE = 8, SEARCHES = 1000 };

struct node {
    int count, *neighbours;
};

int main(void) {
    struct node *nodes = calloc(NODES, sizeof *nodes);
    int *distance = malloc(NODES * sizeof *distance), *queue = malloc(NODES * sizeof *queue);
    for (int edge = 0; edge < NODES * DEGREE; edge++) {
        struct node *from = &nodes[rand() % NODES];
        from->neighbours = realloc(from->neighbours, ++from->count * sizeof(int));
        from->neighbours[from->count - 1] = rand() % NODES;
    }
    long total = 0;
    for (int start = 0; start < SEARCHES; start++) {
        memset(distance, 0, NODES * sizeof *distance);
        queue[0] = start, distance[start] = 1;
        for (int head = 0, tail = 1; head < tail; head++) {
            struct node *node = &nodes[queue[head]];
            for (int *next = node->neighbours; next < node->neighbours + node->count; next++)
                if (!distance[*next]) total += distance[queue[tail++] = *next] = distance[queue[head]] + 1;
        }
    }
    for (int node = 0; node < NODES; node++) free(nodes[node].neighbours);
    free(nodes), free(distance), free(queue);
    printf("%ld\n", total);
}
