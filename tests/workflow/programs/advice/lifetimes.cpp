// Uses memory that was freed without a call to free or delete.
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

volatile char *volatile stale;

int main(int count, char **argv) {
    std::vector<char> letters(count);
    if (!strcmp(argv[1], "vector")) {
        stale = letters.data();
        letters.push_back('a');
    }
    if (!strcmp(argv[1], "realloc")) {
        stale = static_cast<char *>(malloc(8));
        argv[0] = static_cast<char *>(realloc(const_cast<char *>(stale), 8000));
    }
    if (!strcmp(argv[1], "temporary")) stale = std::string(40 * count, 'a').data();
    return *stale;
}
