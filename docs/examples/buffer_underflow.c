#include <stdlib.h>

int main(void) {
    int *totals = calloc(8, sizeof *totals);
    for (int day = 0; day < 8; day++)
        totals[day] = totals[day - 1] + day;
    free(totals);
}
