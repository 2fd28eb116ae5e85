// last_words SCENARIO: aborts or crashes with its standard error closed, as under a runner that captures it.
#include <atomic>
#include <cassert>
#include <cstdlib>
#include <fcntl.h>
#include <stdexcept>
#include <string>
#include <thread>
#include <unistd.h>

static std::atomic<bool> is_spinning;

static void spin_beside() {
    for (;;) is_spinning = true;
}

int main(int argc, char **argv) {
    std::string scenario = argv[1];
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    if (scenario == "exception") throw std::out_of_range("no row 7");
    if (scenario == "assertion") assert(argc == 99);
    if (scenario == "message") {
        write(STDERR_FILENO, "the disk is full\n", 17);
        abort();
    }
    std::thread(spin_beside).detach();
    while (!is_spinning) {}
    return *(volatile int *)nullptr;
}
