#include <stdio.h>

int main(void) {
    char label[8];
    sprintf(label, "berth %d", 1204);
    puts(label);
}
