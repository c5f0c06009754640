#include "transport/base/forks.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

/*
 * The mark is the signal that the file would raise if it were asked to, which it never is. Nobody else
 * chooses this one. Unlike a list of descriptors, the mark ends with the file, however that is closed.
 */
#define MARK SIGKILL

enum { OPEN_TRIES = 16 };

unsigned fork_depth;

static atomic_int highest_marked = -1;
static atomic_uint forks_begun;
static atomic_uint forks_ended;

static void before_fork(void) {
    forks_begun++;
}

static void in_parent(void) {
    forks_ended++;
}

static void in_child(void) {
    int code = errno;
    for (int fd = highest_marked; fd >= 0; fd--)
        if (fcntl(fd, F_GETSIG) == MARK)
            (void)close(fd);
    highest_marked = -1;
    forks_ended = forks_begun;
    fork_depth++;
    errno = code;
}

static bool is_watching;

static void begin_to_watch(void) {
    is_watching = pthread_atfork(before_fork, in_parent, in_child) == 0;
}

bool forks_watch(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    return pthread_once(&once, begin_to_watch) == 0 && is_watching;
}

int keep_from_children(int fd) {
    for (int highest = highest_marked;
         fd > highest && !atomic_compare_exchange_weak(&highest_marked, &highest, fd);)
        continue;
    if (fd >= 0) /* Only a kernel without memory refuses, and then a child merely keeps this one. */
        (void)fcntl(fd, F_SETSIG, MARK);
    return fd;
}

/*
 * A lock against forks would have them wait for a disk that hangs. So after one, the file is opened anew. A
 * host that never stops forking is left with the moment between the opening and the mark.
 */
int open_privately(int directory, const char *name, int flags) {
    for (int tries = 1;; tries++) {
        unsigned ended_count = forks_ended;
        int fd = keep_from_children(openat(directory, name, flags | O_CLOEXEC, 0600));
        if (fd < 0 || forks_begun == ended_count || tries == OPEN_TRIES)
            return fd;
        (void)close(fd);
    }
}
