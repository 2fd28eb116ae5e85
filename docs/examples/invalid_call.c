#include <string.h>

int main(void) {
    char queue[] = "abcdefgh";
    size_t rest = strlen(queue);
    memcpy(queue, queue + 1, rest);
}
