#include "node/program/processors/tail/part.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { SEARCH_BYTES = 16 * 1024 };

/* Counts from the file's own time, so that one that was finished long ago is not waited for. */
static uint64_t monotonic_time_of(uint64_t modified_ns) {
    uint64_t now_ns = monotonic_ns();
    uint64_t wall_ns = realtime_ns();

    return now_ns - MIN(now_ns, wall_ns - MIN(wall_ns, modified_ns));
}

struct log_part *parts_add(struct parts *parts, const char *name, const struct stat *status) {
    if (parts->count == parts->capacity) {
        size_t capacity = MAX(2 * parts->capacity, 8);
        struct log_part *items = reallocarray(parts->items, capacity, sizeof *items);
        if (items == NULL)
            return NULL;
        parts->items = items;
        parts->capacity = capacity;
    }
    char *copy = strdup(name);
    if (copy == NULL)
        return NULL;
    parts->items[parts->count] = (struct log_part){
        .name = copy,
        .fd = -1,
        .device = status->st_dev,
        .inode = status->st_ino,
        .size = (uint64_t)status->st_size,
        .modified_ns = timespec_ns(status->st_mtim),
        .grown_ns = monotonic_time_of(timespec_ns(status->st_mtim)),
    };
    return &parts->items[parts->count++];
}

void parts_free(struct parts *parts) {
    for (size_t index = 0; index < parts->count; index++) {
        close_fd(&parts->items[index].fd);
        free(parts->items[index].name);
    }
    free(parts->items);
    *parts = (struct parts){0};
}

struct log_part *parts_live(const struct parts *parts) {
    return parts->count > 0 && parts->items[parts->count - 1].is_live ? &parts->items[parts->count - 1]
                                                                      : NULL;
}

int open_plain_file(const char *name, struct stat *status) {
    /* Merely opening a FIFO or a device can disturb it. */
    if (stat(name, status) != 0)
        return -1;
    if (!S_ISREG(status->st_mode)) {
        errno = S_ISDIR(status->st_mode) ? EISDIR : ESPIPE;
        return -1;
    }
    int fd = open(name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, status) != 0)
        close_fd(&fd);
    return fd;
}

bool part_is(const struct log_part *part, const struct stat *status) {
    return part->device == status->st_dev && part->inode == status->st_ino;
}

bool part_open(struct log_part *part) {
    struct stat status;

    if (part->fd < 0 && (part->fd = open_plain_file(part->name, &status)) >= 0 && !part_is(part, &status)) {
        close_fd(&part->fd);
        errno = ESTALE;
    }
    return part->fd >= 0;
}

bool part_refresh(struct log_part *part) {
    struct stat status;

    if (fstat(part->fd, &status) != 0)
        return false;
    if ((uint64_t)status.st_size != part->size)
        part->grown_ns = monotonic_ns();
    if ((uint64_t)status.st_size < part->size)
        part->searched = 0;
    part->size = (uint64_t)status.st_size;
    part->modified_ns = timespec_ns(status.st_mtim);
    return true;
}

bool part_begins_with(const struct log_part *part, uint64_t length, uint64_t fingerprint) {
    uint64_t found;
    return length == 0 || (fingerprint_file(part->fd, length, &found) && found == fingerprint);
}

bool part_is_compressed(const struct log_part *part, bool *is_compressed) {
    static const struct {
        size_t offset;
        const char *bytes;
    } signatures[] = {
        {0, "\x1f\x8b"},         /* gzip */
        {0, "\x1f\x9d"},         /* compress */
        {0, "\x28\xb5\x2f\xfd"}, /* zstd */
        {0, "\xfd\x37zXZ"},      /* xz */
        {0, "\x04\x22\x4d\x18"}, /* lz4 */
        {0, "\x89LZO"},          /* lzop */
        {0, "LZIP\x01"},         /* lzip */
        {0, "PK\x03\x04"},       /* zip */
        {0, "7z\xbc\xaf"},       /* 7-Zip */
        {4, "1AY&SY"},           /* bzip2 */
    };
    char head[16] = {0};

    *is_compressed = false;
    if (pread(part->fd, head, sizeof head, 0) < 0)
        return false;
    for (size_t index = 0; index < COUNT_OF(signatures); index++) {
        const char *bytes = signatures[index].bytes;
        *is_compressed |= memcmp(head + signatures[index].offset, bytes, strlen(bytes)) == 0;
    }
    return true;
}

/* Moves *end to just after the last LF between `from` and `to`, if there is one. */
static bool search_backwards(const struct log_part *part, uint64_t from, uint64_t to, uint64_t *end) {
    char bytes[SEARCH_BYTES];

    while (to > from) {
        size_t wanted = MIN(to - from, sizeof bytes);
        to -= wanted;
        ssize_t size = pread(part->fd, bytes, wanted, (off_t)to);
        if (size < 0)
            return false;
        const char *lf = memrchr(bytes, '\n', (size_t)size);
        if (lf != NULL) {
            *end = to + (uint64_t)(lf - bytes) + 1;
            break;
        }
    }
    return true;
}

/* Moves *end back to just after the first LF from `from` on. */
static bool search_forwards(const struct log_part *part, uint64_t from, uint64_t *end) {
    char bytes[SEARCH_BYTES];

    while (from < *end) {
        ssize_t size = pread(part->fd, bytes, MIN(*end - from, sizeof bytes), (off_t)from);
        if (size <= 0)
            return size == 0;
        const char *lf = memchr(bytes, '\n', (size_t)size);
        if (lf != NULL)
            *end = from + (uint64_t)(lf - bytes) + 1;
        from += (uint64_t)size;
    }
    return true;
}

bool part_find_line_end(struct log_part *part, uint64_t bytes, uint64_t *end) {
    *end = part->mark.offset;
    /* Only a long search is worth trusting that the file was not rewritten since. */
    if (part->searched < part->mark.offset + SEARCH_BYTES)
        part->searched = part->mark.offset;
    while (part->searched < part->size && *end == part->mark.offset) {
        uint64_t to = MIN(part->searched + bytes, part->size);
        if (!search_backwards(part, part->searched, to, end))
            return false;
        part->searched = to;
    }
    if (*end - part->mark.offset <= bytes)
        return true;
    if (!search_forwards(part, *end - bytes, end))
        return false;
    part->searched = *end;
    return true;
}

bool part_measure_hole(const struct log_part *part, uint64_t end, uint64_t *size) {
    char bytes[SEARCH_BYTES];

    for (*size = 0; *size < end;) {
        ssize_t count = pread(part->fd, bytes, MIN(end - *size, sizeof bytes), (off_t)*size);
        if (count <= 0)
            return count == 0;
        for (ssize_t index = 0; index < count; index++, ++*size)
            if (bytes[index] != '\0')
                return true;
    }
    return true;
}
