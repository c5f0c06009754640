#include "transport/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static int close_after(int fd, int result) {
    return close(fd) < 0 && result == 0 ? -errno : result;
}

int file_read_rest(int fd, size_t bytes_max, struct encoder *out) {
    uint8_t chunk[4096];
    for (ssize_t size; (size = read(fd, chunk, sizeof chunk)) != 0;) {
        if (size < 0 && errno != EINTR)
            return -errno;
        if (size > 0)
            encode_raw(out, chunk, (size_t)size);
        if (out->failed || out->size > bytes_max)
            return out->failed ? -ENOMEM : -EFBIG;
    }
    return 0;
}

int file_read_whole(int directory, const char *name, size_t bytes_max, struct encoder *out, mode_t *mode) {
    struct stat status;
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    if (mode != NULL && fstat(fd, &status) < 0)
        return close_after(fd, -errno);
    if (mode != NULL)
        *mode = status.st_mode;
    return close_after(fd, file_read_rest(fd, bytes_max, out));
}

bool write_all(int fd, struct flowring_slice bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes.data + done, bytes.size - done));
        if (size < 0)
            return false;
        done += (size_t)size;
    }
    return true;
}

int file_fill_and_close(int fd, const struct flowring_slice *parts, size_t part_count, bool sync) {
    for (const struct flowring_slice *part = parts; part < parts + part_count; part++)
        if (!write_all(fd, *part))
            return close_after(fd, -errno);
    return close_after(fd, sync && fdatasync(fd) < 0 ? -errno : 0);
}

int file_sync_name(const char *path) {
    char copy[PATH_MAX];
    if (snprintf(copy, sizeof copy, "%s", path) >= (int)sizeof copy)
        return -ENAMETOOLONG;
    int parent = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return parent < 0 ? -errno : close_after(parent, fsync(parent) < 0 ? -errno : 0);
}

int file_make_path(const char *path, mode_t mode, int (*sync_name)(const char *path)) {
    char copy[PATH_MAX];
    if (snprintf(copy, sizeof copy, "%s", path) >= (int)sizeof copy)
        return -ENAMETOOLONG;

    for (char *end = copy; *end != '\0';) {
        end = strchrnul(end + 1, '/');
        char saved = *end;
        *end = '\0';
        int result = mkdir(copy, mode) != 0 ? -errno : sync_name != NULL ? sync_name(copy) : 0;
        if (result < 0 && result != -EEXIST)
            return result;
        *end = saved;
    }
    return 0;
}

int file_make_directory(const char *path) {
    return file_make_path(path, 0700, file_sync_name);
}
