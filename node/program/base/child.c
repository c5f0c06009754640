#include "node/program/base/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static bool tie_to_parent(pid_t parent) {
    sigset_t none;

    sigemptyset(&none);
    /* The parent may have died before the request was made. */
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
           signal(SIGINT, SIG_IGN) != SIG_ERR && signal(SIGHUP, SIG_IGN) != SIG_ERR &&
           signal(SIGTERM, SIG_DFL) != SIG_ERR && sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

bool child_start(struct child *child, child_main *run, void *context) {
    pid_t parent = getpid();
    int ends[2];

    /* Whatever is still buffered would be printed by both. */
    if (fflush(NULL) != 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        exit(tie_to_parent(parent) ? run(ends[1], context) : EXIT_FAILURE);
    }
    int cause = errno;
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        errno = cause;
        return false;
    }
    *child = (struct child){.pid = pid, .channel = ends[0]};
    return true;
}

bool child_execute(struct child *child, const char *const *argv, int directory, int output) {
    enum { EXIT_CANNOT_RUN = 126 };
    pid_t parent = getpid();
    pid_t pid = fork();

    if (pid == 0) {
        /* Other threads may hold locks, so nothing here may take one. Libraries leave sockets inheritable. */
        if (tie_to_parent(parent) && fchdir(directory) == 0 &&
            dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
            dup2(output, STDERR_FILENO) >= 0) {
            closefrom(STDERR_FILENO + 1);
            execv(argv[0], (char *const *)argv);
        }
        _exit(EXIT_CANNOT_RUN);
    }
    if (pid > 0)
        *child = (struct child){.pid = pid, .channel = -1};
    return pid > 0;
}

bool child_reap(struct child *child, int *wait_status) {
    if (child->pid != 0 && waitpid(child->pid, wait_status, WNOHANG) == 0)
        return false;
    if (child->pid != 0 && child->channel >= 0)
        close(child->channel);
    *child = (struct child){.channel = -1};
    return true;
}

void child_ask_to_stop(const struct child *child) {
    /* Unlike close(), shutdown() works although younger siblings hold copies of the descriptor. */
    if (child->pid != 0 &&
        (child->channel >= 0 ? shutdown(child->channel, SHUT_RDWR) : kill(child->pid, SIGTERM)) != 0)
        kill(child->pid, SIGKILL);
}

int child_stop(struct child *child, int grace_ms) {
    enum { STEP_MS = 2 };
    int wait_status = 0;

    if (child->pid == 0)
        return 0;
    child_ask_to_stop(child);
    for (int waited_ms = 0; !child_reap(child, &wait_status); waited_ms += STEP_MS) {
        if (waited_ms >= grace_ms)
            kill(child->pid, SIGKILL);
        usleep(STEP_MS * 1000);
    }
    return wait_status;
}

struct long_text child_fate(int wait_status) {
    if (WIFSIGNALED(wait_status))
        return text_format("was killed by signal %d (%s)", WTERMSIG(wait_status),
                           strsignal(WTERMSIG(wait_status)));
    return text_format("exited with status %d", WEXITSTATUS(wait_status));
}

bool channel_send(int channel, const void *message, size_t size) {
    return TEMP_FAILURE_RETRY(send(channel, message, size, MSG_NOSIGNAL)) == (ssize_t)size;
}

enum channel_result channel_receive(int channel, void *message, size_t size, int timeout_ms) {
    struct pollfd readable = {.fd = channel, .events = POLLIN};

    if (TEMP_FAILURE_RETRY(poll(&readable, 1, timeout_ms)) == 0)
        return CHANNEL_TIMEOUT;
    ssize_t received = TEMP_FAILURE_RETRY(recv(channel, message, size, 0));
    if (received <= 0)
        return CHANNEL_CLOSED;
    memset((char *)message + received, 0, size - (size_t)received);
    return CHANNEL_MESSAGE;
}
