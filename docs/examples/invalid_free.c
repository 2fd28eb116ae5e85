#include <stdlib.h>
#include <string.h>

int main(void) {
    char *line = strdup("  ferry");
    char *word = line + strspn(line, " ");
    free(word);
}
