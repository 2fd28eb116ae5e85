// Faults for which Valgrind and LeakSanitizer print rules that name the C library's functions.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define OPAQUE extern "C" __attribute__((noipa))

char sink[64];
void *volatile kept;

OPAQUE char *freed_text() {
    char *text = strdup("a row that is gone");
    free(text);
    return text;
}

OPAQUE void measure() { sink[0] = strlen(freed_text()); }
OPAQUE void compare() { sink[0] = strcmp(freed_text(), "a"); }
OPAQUE void copy() { sink[0] = !memcpy(sink, freed_text(), 16); }
OPAQUE void duplicate() { free(strdup(freed_text())); }
OPAQUE void write_out() { sink[0] = write(open("/dev/null", O_WRONLY), freed_text(), 8); }
OPAQUE void read_in() { sink[0] = read(open("/dev/zero", O_RDONLY), freed_text(), 8); }

OPAQUE void gather() {
    iovec part = {freed_text(), 8};
    sink[0] = writev(open("/dev/null", O_WRONLY), &part, 1);
}

OPAQUE void send_out() {
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    sink[0] = send(ends[0], freed_text(), 8, 0);
}

OPAQUE void lose_text() { kept = strdup("lost"), kept = nullptr; }
OPAQUE void lose_zeroes() { kept = calloc(3, 8), kept = nullptr; }
OPAQUE void lose_bytes() { kept = malloc(24), kept = nullptr; }
OPAQUE void lose_object() { kept = new long, kept = nullptr; }
OPAQUE void lose_array() { kept = new long[3], kept = nullptr; }
OPAQUE void lose_cells() { kept = (new (sink) std::vector<long>(5))->data(), memset(sink, 0, sizeof sink), kept = nullptr; }
OPAQUE void wrong_release() { free(new long); }

int main(int, char **argv) {
    if (!strcmp(argv[1], "all")) {
        measure(), compare(), copy(), duplicate(), write_out(), read_in(), gather(), send_out(), wrong_release();
    }
    lose_text(), lose_zeroes(), lose_bytes(), lose_object(), lose_array(), lose_cells();
    return puts("done") < 0;
}
