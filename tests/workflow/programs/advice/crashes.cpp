// Crashes with no heap bug behind them, and a copy of a negative length.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

typedef float Lanes __attribute__((vector_size(16)));

static int *volatile pointer;
static volatile int failed = -1;

int main(int, char **argv) {
    std::string name = argv[1];
    std::vector<int> empty;
    if (name == "null") return *pointer;
    if (name == "strlen") return strlen((char *)pointer);
    if (name == "field") return pointer[3];
    if (name == "mmap") return *(char *)mmap(nullptr, 4096, PROT_READ, MAP_SHARED, failed, 0);
    if (name == "back") return *(pointer = empty.data(), pointer - 1);
    if (name == "literal") memset(const_cast<char *>("text"), 0, -failed);
    if (name == "thread") std::thread unjoined(pause);
    if (name == "vector") *(volatile Lanes *)((pointer = (int *)malloc(64)) + 1) = Lanes{};
    if (name == "length") memcpy(malloc(8), malloc(8), failed);
}
