#include "node/program/processors/exec/spool.h"

#include "node/program/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MEMORY_BYTES_MAX = 8 << 20 };

static int create_on_disk(const char *directory, uint64_t size) {
    char path[PATH_MAX + sizeof "/spool.XXXXXX"];

    snprintf(path, sizeof path, "%s/spool.XXXXXX", directory);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0 && (unlink(path) != 0 || (errno = posix_fallocate(fd, 0, (off_t)size)) != 0))
        close_fd(&fd);
    return fd;
}

bool spool_open(struct spool *spool, uint64_t size) {
    spool_close(spool);
    spool->is_on_disk = size > MEMORY_BYTES_MAX;
    spool->fd =
        spool->is_on_disk ? create_on_disk(spool->directory, size) : memfd_create("spool", MFD_CLOEXEC);
    return spool->fd >= 0;
}

static bool move_to_disk(struct spool *spool) {
    int fd = create_on_disk(spool->directory, spool->size);

    if (fd < 0 || !copy_all(spool->fd, fd)) {
        close_fd(&fd);
        return false;
    }
    close_fd(&spool->fd);
    spool->fd = fd;
    return spool->is_on_disk = true;
}

bool spool_write(struct spool *spool, struct flowring_slice bytes) {
    if (!spool->is_on_disk && spool->size + bytes.size > MEMORY_BYTES_MAX && !move_to_disk(spool))
        return false;
    if (write_all(spool->fd, bytes)) {
        spool->size += bytes.size;
        return true;
    }
    int cause = errno;
    if (ftruncate(spool->fd, (off_t)spool->size) == 0)
        errno = cause;
    else
        errno = EIO;
    return false;
}

void spool_close(struct spool *spool) {
    close_fd(&spool->fd);
    spool->size = 0;
}
