#include <sched.h>
#include <spawn.h>
#include <sys/syscall.h>

#include "raw_call.h"
#include "scenario.h"

extern char **environ;

static int lose(void *unused) {
    for (int i = 0; i < 10; i++) {
        void *volatile block = malloc(100); // @alloc:lose
        if (!bug) free(block);
    }
    return 0;
}

static void reap(void) {
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}

static void in_child(long pid) { pid == 0 ? exit(lose(NULL)) : reap(); }

SCENARIO(bare_fork) { in_child(_Fork()); }
#ifndef SYS_fork
#define SYS_fork SYS_clone, SIGCHLD, 0
#endif

SCENARIO(fork_by_number) { in_child(syscall(SYS_fork)); }
SCENARIO(clone_by_number) { in_child(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)); }

SCENARIO(quick_end) { fork() == 0 ? quick_exit(lose(NULL)) : reap(); }
SCENARIO(end_by_number) { fork() == 0 ? (void)syscall(SYS_exit_group, lose(NULL)) : reap(); }

SCENARIO(clone_function) {
    static char stack[64 << 10] __attribute__((aligned(16)));
    CHECK(clone(lose, stack + sizeof stack, SIGCHLD, NULL) > 0), reap();
}

SCENARIO(fork_by_instruction) {
    in_child(raw_call(SYS_clone, SIGCHLD));
}

static void die_past_handler(void) {
    unsigned long all = -1;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, 8);
    if (bug) sink = *(volatile long *)8;
    _exit(0);
}

SCENARIO(reaped) { fork() == 0 ? die_past_handler() : (void)wait(NULL); }
SCENARIO(never_reaped) { fork() == 0 ? die_past_handler() : (void)0; }

SCENARIO(reaped_by_waitid) {
    siginfo_t info;
    fork() == 0 ? die_past_handler() : (void)waitid(P_ALL, 0, &info, WEXITED);
}

SCENARIO(reported_crash) { fork() == 0 ? (void)(sink = *(volatile long *)8) : (void)wait(NULL); }

/* Its bug is in a child that shares its memory, and then in itself. */
SCENARIO(after_vfork) {
    char *volatile block = malloc(8);
    free(block);
    if (vfork() == 0) _exit(*block);
    wait(NULL);
    free(block);
}

/* Starts the program "tool" in the folder arguments[3], in the way that arguments[2] names. */
SCENARIO(start) {
    char *how = arguments[2], *command[] = {"tool", "overflow", "fixed", NULL};
    int folder = open(arguments[3], O_RDONLY);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (!strcmp(how, "chdir")) posix_spawn_file_actions_addchdir_np(&actions, arguments[3]);
    if (!strcmp(how, "fchdir")) {
        posix_spawn_file_actions_addopen(&actions, 50, arguments[3], O_RDONLY, 0);
        posix_spawn_file_actions_addfchdir_np(&actions, 50);
    }
    if (strstr(how, "chdir")) CHECK(posix_spawnp(NULL, "./tool", &actions, NULL, command, environ) == 0);
    else if (fork() == 0) {
        if (!strcmp(how, "execveat")) execveat(folder, "tool", command, environ, 0);
        if (!strcmp(how, "syscall")) syscall(SYS_execveat, folder, "tool", command, environ, 0);
        _exit(1);
    }
    posix_spawn_file_actions_destroy(&actions), reap();
}

SCENARIO(shell_leaves_environment) {
    clearenv();
    CHECK(system("exit 3") == 3 << 8 && pclose(popen("true", "r")) == 0 && environ == NULL);
}

static void end_late(int unused) { usleep(1500000), exit(lose(NULL)); }

SCENARIO(ends_with_its_input) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    if (fork() != 0) return;
    dup2(ends[0], 0), close(ends[1]);
    end_late(getchar());
}

SCENARIO(ends_when_asked) {
    signal(SIGTERM, end_late);
    pid_t child = fork();
    while (child == 0) pause();
    kill(child, SIGTERM);
}

SCENARIO(sleeps_as_a_daemon) {
    if (fork() != 0) return;
    setsid();
    if (fork() != 0) _exit(0);
    usleep(atoi(arguments[3]) * 1000), exit(lose(NULL));
}
