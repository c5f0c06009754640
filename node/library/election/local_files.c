#include "node/library/election/local_files.h"

#include "transport/base/checksum.h"
#include "transport/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define FILE_BYTES_MAX (2 * MIB)

#define RESERVE_NAME "reserve"
#define RESERVE_BYTES_MIN (16 * KIB)

enum { FILE_VERSION = 1, RESERVES_PER_DISK = 64 };

struct file_header {
    uint64_t version;
    uint64_t checksum; /* Of the content. */
};

struct local_name local_name_for(const char *prefix, const char *text) {
    struct local_name name;
    (void)snprintf(name.text, sizeof name.text, "%s-%016" PRIx64 "%016" PRIx64, prefix,
                   checksum(text, strlen(text), 1), checksum(text, strlen(text), 2));
    return name;
}

enum flowring_status local_file_read(const struct local_directory *directory, const char *name,
                                     struct encoder *storage, struct flowring_slice *content,
                                     struct flowring_error *error) {
    *content = (struct flowring_slice){NULL, 0};
    int result = file_read_whole(directory->fd, name, FILE_BYTES_MAX, encoder_reset(storage), NULL);
    if (result == -ENOENT)
        return FLOWRING_OK;
    if (result < 0)
        return FAIL_SYSTEM(error, -result, "cannot read %s/%s", directory->path, name);

    struct file_header header = {0};
    struct decoder decoder = decoder_of(encoder_slice(storage));
    bytes_copy((uint8_t *)&header, decode_raw(&decoder, sizeof header));
    if (header.version != FILE_VERSION || header.checksum != checksum(decoder.at, decoder.left, 0))
        return FAIL(
            error, FLOWRING_DAMAGED,
            "%s/%s is damaged, or from a newer release; restore it from a backup, or upgrade this node",
            directory->path, name);
    *content = (struct flowring_slice){decoder.at, decoder.left};
    return FLOWRING_OK;
}

/* Sets room aside, as much as there is, so that a full disk cannot refuse the very change that would drain
 * it. A failure is ignored, since it costs nothing until the disk is full. */
static void renew_reserve(const struct local_directory *directory) {
    struct statvfs disk;
    struct stat status;
    if (fstatvfs(directory->fd, &disk) < 0)
        return;
    uint64_t held = fstatat(directory->fd, RESERVE_NAME, &status, 0) == 0 ? (uint64_t)status.st_size : 0;
    uint64_t wanted = MIN(disk.f_blocks * disk.f_frsize / RESERVES_PER_DISK, FILE_BYTES_MAX);
    int fd = held < wanted ? openat(directory->fd, RESERVE_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd < 0)
        return;
    while (wanted > MAX(held, RESERVE_BYTES_MIN) && posix_fallocate(fd, 0, (off_t)wanted) != 0)
        wanted -= wanted / 4;
    (void)close(fd);
}

static int replace(int directory, const char *name, const struct encoder *content, bool sync) {
    char temporary[sizeof(struct local_name) + sizeof ".new"];
    (void)snprintf(temporary, sizeof temporary, "%s.new", name);
    struct file_header header = {FILE_VERSION, checksum(content->data, content->size, 0)};
    const struct flowring_slice parts[] = {{&header, sizeof header}, encoder_slice(content)};

    int fd = openat(directory, temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int result = fd < 0 ? -errno : file_fill_and_close(fd, parts, COUNT_OF(parts), sync);
    if (result == 0 &&
        (renameat(directory, temporary, directory, name) < 0 || (sync && fsync(directory) < 0)))
        result = -errno;
    return result;
}

enum flowring_status local_file_replace(const struct local_directory *directory, const char *name,
                                        const struct encoder *content, bool sync,
                                        struct flowring_error *error) {
    if (content->failed)
        return FAIL_NO_MEMORY(error);
    int result = replace(directory->fd, name, content, sync);
    if ((result == -ENOSPC || result == -EDQUOT) && unlinkat(directory->fd, RESERVE_NAME, 0) == 0)
        result = replace(directory->fd, name, content, sync);
    if (result == 0)
        renew_reserve(directory);
    return result < 0 ? FAIL_SYSTEM(error, -result, "cannot write %s/%s", directory->path, name)
                      : FLOWRING_OK;
}
