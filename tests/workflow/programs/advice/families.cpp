// Gives what the C and C++ libraries have taken from malloc to delete[].
#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

int main(int, char **argv) {
    char *text = nullptr;
    if (!strcmp(argv[1], "asprintf")) asprintf(&text, "line %d", 12);
    if (!strcmp(argv[1], "realpath")) text = realpath("/", nullptr);
    if (!strcmp(argv[1], "strdup")) text = strdup("line");
    if (!strcmp(argv[1], "demangle")) text = abi::__cxa_demangle("i", nullptr, nullptr, nullptr);
    delete[] text;
}
