#include "node/program/processors/exec/strays.h"

#include "node/program/base/files.h"
#include "node/program/base/format.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The tag is put first, but a shell may move it. A stray may start others as it is killed. */
enum { ENVIRONMENT_BYTES_MAX = 256 * 1024, YOUNG_PIDS_MAX = 1024, KILL_ROUND_COUNT = 8 };

/* ---- Finding strays ----------------------------------------------------------------------------- */

/* Terminates what it has read, and returns its size. A process that has gone or is another user's gives 0. */
static size_t read_start(const char *path, char *bytes, size_t capacity) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t size = 0;

    for (ssize_t got;
         fd >= 0 && size + 1 < capacity && (got = read(fd, bytes + size, capacity - 1 - size)) > 0;)
        size += (size_t)got;
    close_fd(&fd);
    bytes[size] = '\0';
    return size;
}

static bool is_alive(pid_t pid) {
    char status[512];
    read_start(text_format("/proc/%d/stat", pid).text, status, sizeof status);
    const char *name_end = strrchr(status, ')');

    return name_end != NULL && name_end[1] != '\0' && name_end[2] != 'Z';
}

static bool has_tag(pid_t pid, const char *tag) {
    char environment[ENVIRONMENT_BYTES_MAX];
    size_t size = read_start(text_format("/proc/%d/environ", pid).text, environment, sizeof environment);

    return memmem(environment, size, tag, strlen(tag) + 1) != NULL;
}

static bool signal_if_stray(pid_t pid, const char *tag, pid_t leader, int number) {
    pid_t session = pid > 0 && pid != leader ? getsid(pid) : -1;

    return session >= 0 && (leader != 0 && session == leader ? is_alive(pid) : has_tag(pid, tag)) &&
           kill(pid, number) == 0;
}

static long last_pid(void) {
    char load[128];
    read_start("/proc/loadavg", load, sizeof load);
    const char *last = strrchr(load, ' ');

    return last != NULL ? strtol(last, NULL, 10) : 0;
}

bool strays_signal(const char *tag, pid_t leader, bool is_young, int number) {
    long last = is_young ? last_pid() : 0;
    bool has_any = false;

    if (is_young && last >= leader && last - leader <= YOUNG_PIDS_MAX) {
        for (pid_t pid = leader + 1; pid <= last; pid++)
            has_any |= signal_if_stray(pid, tag, leader, number);
        return has_any;
    }
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes != NULL && (entry = readdir(processes)) != NULL;)
        has_any |= signal_if_stray((pid_t)strtol(entry->d_name, NULL, 10), tag, leader, number);
    if (processes != NULL)
        closedir(processes);
    return has_any;
}

void strays_kill(const char *tag, pid_t leader, bool is_young) {
    for (int round = 0; round < KILL_ROUND_COUNT && strays_signal(tag, leader, is_young, SIGKILL); round++)
        continue;
}

/* ---- The janitor -------------------------------------------------------------------------------- */

_Noreturn void janitor_main(const char *tag) {
    pid_t leader = 0;

    (void)prctl(PR_SET_NAME, "janitor"); /* Only for those who list processes. */
    for (pid_t told; TEMP_FAILURE_RETRY(recv(STDIN_FILENO, &told, sizeof told, 0)) == sizeof told;)
        leader = told;
    strays_kill(tag, leader, false);
    _exit(EXIT_SUCCESS);
}

/* It has a session of its own, and blocks every signal, so that what stops the node does not stop it first.
 */
static int spawn(struct janitor *janitor, int channel) {
    char *const argv[] = {JANITOR_NAME, janitor->tag, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    int cause = posix_spawn_file_actions_init(&actions);

    if (cause != 0)
        return cause;
    if ((cause = posix_spawnattr_init(&attributes)) == 0) {
        if ((cause = sigfillset(&all)) == 0 && (cause = posix_spawnattr_setsigmask(&attributes, &all)) == 0 &&
            (cause = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK)) ==
                0 &&
            (cause = posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO)) == 0 &&
            (cause = posix_spawn_file_actions_addclosefrom_np(&actions, STDIN_FILENO + 1)) == 0)
            cause = posix_spawn(&janitor->pid, "/proc/self/exe", &actions, &attributes, argv, environ);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

bool janitor_ready(struct janitor *janitor) {
    uint64_t number;
    int ends[2];

    if (janitor->pid != 0 && waitpid(janitor->pid, NULL, WNOHANG) == 0)
        return true;
    janitor->pid = 0;
    close_fd(&janitor->channel);
    if (getentropy(&number, sizeof number) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    snprintf(janitor->tag, sizeof janitor->tag, "FLOWRING_TAG=%016" PRIx64, number);
    janitor->channel = ends[0];
    errno = spawn(janitor, ends[1]);
    close_fd(&ends[1]);
    return errno == 0;
}

/* If it has gone, the next command gets another. If it is frozen, it still has the tag. */
void janitor_tell(const struct janitor *janitor, pid_t leader) {
    (void)send(janitor->channel, &leader, sizeof leader, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* No command runs, so it has nothing to do. */
void janitor_stop(struct janitor *janitor) {
    if (janitor->pid != 0 && kill(janitor->pid, SIGKILL) == 0)
        (void)TEMP_FAILURE_RETRY(waitpid(janitor->pid, NULL, 0));
    close_fd(&janitor->channel);
    janitor->pid = 0;
}
