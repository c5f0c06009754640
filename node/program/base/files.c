#include "node/program/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { FINGERPRINT_END_BYTES = 4096, COPY_BYTES = 64 * 1024, WALK_DESCRIPTORS_MAX = 16 };

bool write_all(int fd, struct flowring_slice bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes.data + done, bytes.size - done));
        if (size < 0)
            return false;
        done += (size_t)size;
    }
    return true;
}

bool copy_all(int from, int to) {
    char bytes[COPY_BYTES];
    ssize_t size;

    for (off_t offset = 0; (size = pread(from, bytes, sizeof bytes, offset)) > 0; offset += size)
        if (!write_all(to, (struct flowring_slice){bytes, (size_t)size}))
            return false;
    return size == 0;
}

void close_fd(int *fd) {
    int cause = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}

static bool sync_parent(int directory) {
    int parent = openat(directory, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = parent >= 0 ? fsync(parent) == 0 : errno == EACCES; /* A drop box cannot be opened. */

    close_fd(&parent);
    return synced;
}

int open_directory_creating(const char *path, bool sync) {
    char prefix[PATH_MAX];

    if (strlen(path) >= sizeof prefix) {
        errno = ENAMETOOLONG;
        return -1;
    }
    for (size_t length = 0; path[length] != '\0';) {
        length += strspn(path + length, "/");
        length += strcspn(path + length, "/");
        snprintf(prefix, sizeof prefix, "%.*s", (int)length, path);
        if (mkdir(prefix, 0777) != 0) {
            if (errno != EEXIST)
                return -1;
        } else if (sync) {
            int made = open(prefix, O_PATH | O_CLOEXEC);
            bool synced = made >= 0 && sync_parent(made);
            close_fd(&made);
            if (!synced)
                return -1;
        }
    }
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

bool remove_tree(const char *path) {
    return nftw(path, remove_entry, WALK_DESCRIPTORS_MAX, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT;
}

bool fingerprint_file(int fd, uint64_t length, uint64_t *fingerprint) {
    char ends[2 * FINGERPRINT_END_BYTES];
    size_t head_wanted = MIN(length, FINGERPRINT_END_BYTES);
    size_t tail_wanted = MIN(length - head_wanted, FINGERPRINT_END_BYTES);

    ssize_t head = head_wanted > 0 ? pread(fd, ends, head_wanted, 0) : 0;
    if (head < 0)
        return false;
    ssize_t tail = tail_wanted > 0 ? pread(fd, ends + head, tail_wanted, (off_t)(length - tail_wanted)) : 0;
    if (tail < 0)
        return false;
    *fingerprint = XXH3_64bits(ends, (size_t)(head + tail));
    return true;
}

bool tidy_path(const char *path, char tidy[PATH_MAX]) {
    char *end = tidy;

    if (strlen(path) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    if (*path == '/')
        *end++ = '/';
    for (size_t size; *(path += strspn(path, "/")) != '\0'; path += size) {
        size = strcspn(path, "/");
        if (size == 1 && *path == '.')
            continue;
        if (end > tidy && end[-1] != '/')
            *end++ = '/';
        end = mempcpy(end, path, size);
    }
    *end = '\0';
    return true;
}

void safe_file_name(struct flowring_slice wanted, struct file_name *name) {
    const char *bytes = wanted.data;
    size_t size = MIN(wanted.size, NAME_MAX);

    for (size_t index = 0; index < size; index++)
        name->text[index] = (char)(bytes[index] == '/' || bytes[index] == '\0' ? '_' : bytes[index]);
    name->text[size] = '\0';
    if (size <= 2 && strspn(name->text, ".") == size) {
        name->text[size] = '_';
        name->text[size + 1] = '\0';
    }
}
