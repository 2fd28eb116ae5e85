#include <stdlib.h>
#include <string.h>

int main(void) {
    char *title = strdup("timetable");
    char *backup = title;
    free(title);
    free(backup);
}
