/*
 * The calls that make, change and remove segments' files. Any may block, so they run without the lock, one
 * change at a time, and each ends by measuring the disk. space.c decides on them, and hears of the outcome.
 *
 * A change touches only its own fields, and a spare that the journal has let go of meanwhile.
 */
#include "transport/journal/internal.h"

#include <errno.h>

/* A file that is reused may be larger already. */
static int allocate(struct io *io, struct file_change *change) {
    struct segment *spare = change->segment;
    int result = io->system->allocate(io, spare->fd, change->file_bytes);
    int64_t size = io->system->size(io, spare->fd);
    spare->file_bytes = size >= 0 ? (uint64_t)size : change->file_bytes;
    return result;
}

static int make_spare(struct io *io, int directory, struct file_change *change) {
    struct segment *spare = change->segment;
    struct file_name name = segment_name(spare->number);
    if (change->old_segment != NULL) {
        int result =
            io->system->rename(io, directory, segment_name(change->old_segment->number).text, name.text);
        if (result < 0 && result != -ENOENT) {
            change->old_segment = NULL;
            return result;
        }
        change->starts_empty |= result == -ENOENT;
    }
    if (change->starts_empty)
        spare->used = 0;
    if ((spare->fd = io->system->open(io, directory, name.text, change->starts_empty)) < 0)
        return spare->fd;
    int result = allocate(io, change);
    if (result < 0) { /* If the file stays, the next try reuses it. */
        (void)io->system->remove(io, directory, name.text);
        io_close(io, &spare->fd);
    }
    return result;
}

static int widen_spare(struct io *io, int directory, struct file_change *change) {
    uint64_t growth = change->file_bytes - MIN(change->file_bytes, change->segment->file_bytes);
    int64_t free_bytes = io->system->free_bytes(io, directory);
    if (free_bytes >= 0 && (uint64_t)free_bytes < growth + change->spared_bytes)
        return -ENOSPC;
    return allocate(io, change);
}

static int change_files(struct io *io, int directory, struct file_change *change) {
    switch (change->kind) {
    case FILES_MAKE_SPARE:
        return make_spare(io, directory, change);
    case FILES_WIDEN_SPARE:
        return widen_spare(io, directory, change);
    case FILES_EMPTY_SPARE: /* It keeps its length, since recovery takes a short file for one that was cut. */
        return io->system->hollow(io, change->segment->fd, change->segment->file_bytes);
    case FILES_REMOVE:
        return io->system->remove(io, directory, segment_name(change->old_segment->number).text);
    case FILES_CLOSE:
        io_close(io, &change->fd);
        break;
    case FILES_MEASURE:
        break;
    }
    return 0;
}

int segment_files_change(struct io_request *request) {
    struct journal *journal = CONTAINER_OF(request, struct journal, space.request);
    struct io *io = journal->runtime->io;
    int result = change_files(io, journal->directory, &journal->space.change);
    journal->space.change.free_bytes = io->system->free_bytes(io, journal->directory);
    return result;
}

/* Opening for each read costs little beside the read, and keeps descriptors from growing with the backlog. */
int journal_open_segment(const struct journal *journal, uint64_t number) {
    struct io *io = journal->runtime->io;
    int fd = io->system->open(io, journal->directory, segment_name(number).text, false);
    if (fd >= 0 && journal_is_synced(journal))
        io->system->bypass_cache(io, fd);
    return fd;
}
