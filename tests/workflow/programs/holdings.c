/* Holds 20 MB from each of seven lines, which it never writes. With an argument it loses 40 MB and 128 bytes instead. */
#include <stdlib.h>

void *volatile kept[7][20], *volatile last;

int main(int argc, char **argv) {
    for (int i = 0; argc == 1 && i < 20; i++) {
        kept[0][i] = malloc(1000000);
        kept[1][i] = malloc(1000000);
        kept[2][i] = malloc(1000000);
        kept[3][i] = malloc(1000000);
        kept[4][i] = malloc(1000000);
        kept[5][i] = malloc(1000000);
        kept[6][i] = malloc(1000000);
    }
    if (argc == 1) return 0;
    last = malloc(128);
    for (int i = 0; i < 2000; i++) last = malloc(20000);
    last = NULL;
}
