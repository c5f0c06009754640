/* What the library reads and writes beside the seam: the secret, the boot's id, and flows. */
#include "node/library/election/local_files.h"
#include "tests/sim/world/machine.h"
#include "transport/io/linux.h"

#include <sys/stat.h>

#define SECRET "the same on every machine, and long enough"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */

int __wrap_file_read_whole(int directory, const char *name, size_t bytes_max, struct encoder *out,
                           mode_t *mode) {
    (void)directory, (void)name, (void)bytes_max;
    encode_raw(out, SECRET, strlen(SECRET));
    if (mode != NULL)
        *mode = 0600;
    return 0;
}

int __wrap_file_make_directory(const char *path) {
    (void)path;
    return 0;
}

int __wrap_open(const char *path, int flags, ...) {
    (void)flags;
    return linux_system.lock_directory(NULL, path);
}

int __wrap_fstat(int fd, struct stat *status) {
    *status = (struct stat){.st_ino = descriptor_at(fd)->kind};
    return 0;
}

int __wrap_close(int fd) {
    descriptor_close(fd);
    return 0;
}

enum flowring_status __wrap_local_file_read(const struct local_directory *directory, const char *name,
                                            struct encoder *storage, struct flowring_slice *content,
                                            struct flowring_error *error) {
    (void)directory, (void)storage, (void)error;
    const struct file *file = disk_find(&this_machine()->disk, name);
    *content = file != NULL ? (struct flowring_slice){file->bytes, file->size} : (struct flowring_slice){0};
    return FLOWRING_OK;
}

enum flowring_status __wrap_local_file_replace(const struct local_directory *directory, const char *name,
                                               const struct encoder *content, bool sync,
                                               struct flowring_error *error) {
    (void)sync;
    struct disk *disk = &this_machine()->disk;
    fiber_sleep(roll_magnitude(latencies.sync_ns / 8, latencies.sync_ns));
    struct file *file = disk_create(disk, "draft");
    if (disk_write(disk, file, 0, &(struct iovec){content->data, content->size}, 1) != (int)content->size ||
        disk_sync(disk, file, UINT64_MAX) < 0 || disk_rename(disk, "draft", name) < 0 ||
        disk_sync(disk, NULL, UINT64_MAX) < 0)
        return FAIL(error, FLOWRING_SYSTEM, "cannot write %s/%s", directory->path, name);
    return FLOWRING_OK;
}

/* NOLINTEND(bugprone-reserved-identifier) */
