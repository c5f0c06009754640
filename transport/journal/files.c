/* The files of a data directory, for whatever may block: starting, and work on a stopped node. */
#include "transport/base/index.h"
#include "transport/journal/internal.h"

#include <errno.h>

int file_read_part(struct io *io, int directory, const char *name, uint64_t offset, uint64_t size_max,
                   struct encoder *bytes) {
    int fd = io->system->open(io, directory, name, false);
    int64_t result = fd < 0 ? fd : io->system->size(io, fd);
    size_t size = result > (int64_t)offset ? MIN((uint64_t)result - offset, size_max) : 0;

    encoder_reset(bytes);
    if (size > 0)
        result =
            encoder_extend(bytes, size) == NULL ? -ENOMEM : io_read_all(io, fd, bytes->data, size, offset);
    io_close(io, &fd);
    return (int)MIN(result, 0);
}

int file_write_part(struct io *io, int directory, const char *name, bool create, uint64_t offset,
                    struct flowring_slice bytes) {
    int fd = io->system->open(io, directory, name, create);
    int result = fd < 0 ? fd : io_write_all(io, fd, bytes.data, bytes.size, offset);
    if (result >= 0)
        result = io_sync(io, fd);
    io_close(io, &fd);
    return result;
}

struct listing {
    struct segment_numbers *numbers;
    bool lacked_memory;
};

static void note_name(void *context, const char *name) {
    struct listing *listing = context;
    uint64_t number =
        starts_with(name, SEGMENT_PREFIX) ? strtoull(name + strlen(SEGMENT_PREFIX), NULL, 10) : 0;
    if (strcmp(name, segment_name(number).text) == 0 && !ARRAY_APPEND(listing->numbers, number))
        listing->lacked_memory = true;
}

int file_list_segments(struct io *io, int directory, struct segment_numbers *numbers) {
    struct listing listing = {numbers, false};
    numbers->count = 0;
    int result = io->system->list(io, directory, ".", note_name, &listing);
    if (numbers->count > 0)
        qsort(numbers->items, numbers->count, sizeof *numbers->items, by_number);
    return listing.lacked_memory ? -ENOMEM : result;
}

bool file_exists(struct io *io, int directory, const char *name) {
    int fd = io->system->open(io, directory, name, false);
    bool exists = fd != -ENOENT && fd != -ENOTDIR && fd != -EACCES;
    io_close(io, &fd);
    return exists;
}

enum flowring_status file_refused(const struct journal *journal, int result, const char *name,
                                  struct flowring_error *error) {
    return FAIL_SYSTEM(error, -result, "cannot recover %s/%s", journal->config.directory, name);
}

enum flowring_status journal_read_batch(struct journal *journal, const struct extent *extent,
                                        struct encoder *bytes, struct flowring_error *error) {
    struct file_name name = segment_name(extent->segment_number);
    int result = file_read_part(journal->runtime->io, journal->directory, name.text, extent->offset,
                                extent->size, bytes);
    if (result < 0)
        return file_refused(journal, result, name.text, error);

    /* Until the journal resumes, the disk still has the bytes that reading it put right. */
    ARRAY_EACH (found, &journal->recovery.damage)
        if (found->kind == DAMAGE_BYTE && found->segment_number == extent->segment_number &&
            found->offset - extent->offset < bytes->size)
            bytes->data[found->offset - extent->offset] = found->right_value;
    return FLOWRING_OK;
}
