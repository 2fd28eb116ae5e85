#include <stdio.h>

struct view { int *items; };

static struct view tides(void) {
    int heights[100] = {3, 5, 4};
    return (struct view){heights};
}

int main(void) {
    struct view today = tides();
    printf("%d\n", today.items[0]);
}
