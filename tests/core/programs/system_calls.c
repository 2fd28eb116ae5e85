/* `system_calls call bug NAME` makes a call with a block that is freed or, if the name ends in "-short", too short. */
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>

#include "scenario.h"

int __open_2(const char *, int);

static int is(const char *name) { return !strcmp(arguments[3], name); }

static void *block(size_t size, const void *contents) {
    int is_short = bug && strstr(arguments[3], "-short");
    void *made = calloc(size - is_short, 1); // @alloc
    if (contents) memcpy(made, contents, size - is_short);
    if (bug && !is_short) free(made);
    return (void *)(sink = (long)made);
}

#define PATH block(10, "/dev/null")
#define ONE(type) ((type *)block(sizeof(type), NULL))

SCENARIO(call) {
    int ends[2], result = -1;
    struct stat facts;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && write(ends[1], "12345678", 8) == 8);
    if (is("stat")) result = stat(PATH, &facts);
    if (is("open")) result = __open_2(PATH, O_RDONLY);
    if (is("statx")) result = syscall(SYS_statx, AT_FDCWD, "/", 0, 0, ONE(struct statx));
    if (is("fstat-short")) result = fstat(0, ONE(struct stat));
    if (is("uname-short")) result = uname(ONE(struct utsname));
    if (is("poll-short")) result = poll(block(2 * sizeof(struct pollfd), NULL), 2, 0);
    if (is("select")) result = select(10, ONE(fd_set), NULL, NULL, &(struct timeval){0});
    if (is("ioctl")) result = ioctl(ends[0], FIONREAD, ONE(int));
    if (is("epoll_wait-short")) result = epoll_wait(epoll_create1(0), block(3 * sizeof(struct epoll_event), NULL), 3, 0);
    if (is("getsockname-short")) result = getsockname(ends[0], block(16, NULL), &(socklen_t){16});
    if (is("readv")) result = readv(ends[0], &(struct iovec){block(8, NULL), 8}, 1);
    if (is("recvmsg")) result = recvmsg(ends[0], &(struct msghdr){.msg_iov = ONE(struct iovec), .msg_iovlen = 1}, 0);
    if (is("recv-short")) result = recv(ends[0], block(8, NULL), 8, MSG_TRUNC);
    if (is("waitpid")) result = waitpid(fork() ?: (_exit(0), 0), ONE(int), 0);
    if (is("execv")) result = execv("/nowhere", (char *[]){PATH, NULL}) == -1 && errno == ENOENT ? 0 : -1;
    CHECK(result >= 0);
}

SCENARIO(memory_that_goes_untouched) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0), sender = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0);
    CHECK(!bind(listener, &address, 16) && !listen(listener, 1) && !getsockname(listener, &address, &(socklen_t){16}));
    CHECK(!connect(sender, &address, 16) && write(sender, (char[200]){0}, 200) == 200);
    char *small = malloc(4), *freed = malloc(12);
    int receiver = accept(listener, NULL, NULL);
    free(freed);
    CHECK(recv(receiver, small, 100, MSG_TRUNC | MSG_WAITALL) == 100);
    CHECK(recvmsg(receiver, &(struct msghdr){.msg_iov = &(struct iovec){small, 100}, .msg_iovlen = 1}, MSG_TRUNC) > 0);
    CHECK(!epoll_ctl(poller, EPOLL_CTL_ADD, sender, &(struct epoll_event){0}));
    CHECK(!epoll_ctl(poller, EPOLL_CTL_DEL, sender, (void *)freed));
    CHECK(!ioctl(sender, FIOCLEX, freed) && fcntl(sender, F_GETFL, freed) >= 0 && !poll((void *)freed, 0, 0));
    CHECK(stat((char *)8, (void *)8) == -1 && readv(receiver, (void *)8, 1) == -1 && errno == EFAULT);
    free(small);
}
