/*
 * Preloaded into a node, freezes it once at a write to FILE: before it if FILE.freeze-before exists, and
 * after it if FILE.freeze-after does. The trap's file is then gone.
 */
#undef _FORTIFY_SOURCE

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void freeze_if_trapped(const char *path, const char *moment) {
    char trap[PATH_MAX + 32];

    (void)snprintf(trap, sizeof trap, "%s.freeze-%s", path, moment);
    if (path[0] == '/' && unlink(trap) == 0 && raise(SIGSTOP) != 0)
        abort();
}

ssize_t write(int fd, const void *buf, size_t n) {
    char link[32];
    char path[PATH_MAX] = "";

    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0)
        path[0] = '\0';
    freeze_if_trapped(path, "before");
    ssize_t size = syscall(SYS_write, fd, buf, n);
    if (size > 0)
        freeze_if_trapped(path, "after");
    return size;
}
