/*
 * Preloaded into a node, makes its reads of the files under the directory $FLAKY_DISK fail with EIO. While
 * that directory has a file `.flaky` of N bytes, every Nth read fails.
 */
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_on_disk(int fd, const char *disk) {
    char link[32];
    char target[PATH_MAX] = "";

    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, target, sizeof target - 1) > 0 && strncmp(target, disk, strlen(disk)) == 0;
}

static bool is_due_to_fail(int fd) {
    static atomic_long read_count;
    const char *disk = getenv("FLAKY_DISK");
    char path[PATH_MAX];
    struct stat period;

    if (disk == NULL)
        return false;
    (void)snprintf(path, sizeof path, "%s/.flaky", disk);
    return stat(path, &period) == 0 && period.st_size > 0 && is_on_disk(fd, disk) &&
           ++read_count % period.st_size == 0;
}

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset) {
    ssize_t (*next)(int, void *, size_t, off_t);
    int cause = errno;

    if (is_due_to_fail(fd)) {
        errno = EIO;
        return -1;
    }
    *(void **)&next = dlsym(RTLD_NEXT, "pread");
    errno = cause;
    return next(fd, buf, nbytes, offset);
}
