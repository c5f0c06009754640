/*
 * Carries out chunks on a mirror. As in the journal itself, a segment's name is synced before its bytes, and
 * those before the next segment's, so a crash can tear nothing but the end of the head.
 */
#include "transport/journal/mirror_files.h"

#include <errno.h>
#include <stdio.h>

/* Rewriting a file's blocks syncs faster than filling new ones, and needs no room. */
enum { SPARE_COUNT_MAX = 2 };

#define SMALL_GROUP_BYTES_MAX (64 * KIB)

static struct file_name spare_name(unsigned index) {
    struct file_name name;
    (void)snprintf(name.text, sizeof name.text, "spare-%u", index);
    return name;
}

static int64_t measure(struct mirror *mirror) {
    int64_t free_bytes = mirror->io->system->free_bytes(mirror->io, mirror->directory);
    mirror->is_tight = free_bytes >= 0 && (uint64_t)free_bytes < mirror->tight_bytes;
    return free_bytes;
}

/* ---- Bytes ---- */

static uint64_t pad(struct mirror *mirror, struct mirror_file *file, uint64_t start) {
    uint64_t padded_end = io_block_ceiling(file->end);
    if (padded_end > file->used && !file->is_recycled)
        padded_end = MAX(padded_end, MIN(start + ZEROED_AHEAD_BYTES, io_block_floor(mirror->segment_bytes)));
    memset(mirror->blocks + (file->end - start), 0, padded_end - file->end);
    file->used = MAX(file->used, padded_end);
    return padded_end;
}

static void name_written(struct mirror *mirror, const struct mirror_file *file) {
    (void)snprintf(mirror->written_path, sizeof mirror->written_path, "%s/%s", mirror->path,
                   segment_name(file->number).text);
}

/* Makes what is staged into a write, and returns its offset. */
static uint64_t end_stage(struct mirror *mirror) {
    struct mirror_file *file = mirror->staged_file;
    uint64_t floor = io_block_floor(mirror->staged_start);
    uint64_t start = mirror->is_synced ? floor : mirror->staged_start;
    mirror->staged_file = NULL;
    memcpy(file->last_block, mirror->blocks + (io_block_floor(file->end) - floor),
           file->end % IO_BLOCK_BYTES);
    uint64_t end = mirror->is_synced ? pad(mirror, file, floor) : file->end;
    mirror->unwritten = (struct iovec){mirror->blocks + (start - floor), end - start};
    name_written(mirror, file);
    return start;
}

/* Writes go on succeeding after a file has lost its name, so each is followed by a look at that. */
static int flush(struct mirror *mirror) {
    struct io *io = mirror->io;
    if (mirror->staged_file == NULL)
        return 0;
    int fd = mirror->staged_file->fd;
    uint64_t offset = end_stage(mirror);
    struct iovec bytes = mirror->unwritten;
    int result = mirror->is_synced ? io_write_all_synced(io, fd, bytes.iov_base, bytes.iov_len, offset)
                                   : io_write_all(io, fd, bytes.iov_base, bytes.iov_len, offset);
    return result < 0 ? result : io->system->is_at(io, fd, AT_FDCWD, mirror->written_path) ? 0 : -ESTALE;
}

static int stage(struct mirror *mirror, struct mirror_file *file, struct flowring_slice bytes) {
    if (mirror->blocks == NULL && (mirror->blocks = pages_allocate(WRITE_BYTES_MAX)) == NULL)
        return -ENOMEM;
    while (bytes.size > 0) {
        bool is_full = file->end == io_block_floor(mirror->staged_start) + WRITE_BYTES_MAX;
        int result = mirror->staged_file != file || is_full ? flush(mirror) : 0;
        if (result < 0)
            return result;
        if (mirror->staged_file == NULL) {
            mirror->staged_file = file;
            mirror->staged_start = file->end;
            memcpy(mirror->blocks, file->last_block, file->end % IO_BLOCK_BYTES);
        }
        size_t filled_bytes = file->end - io_block_floor(mirror->staged_start);
        struct flowring_slice part = slice_take(&bytes, WRITE_BYTES_MAX - filled_bytes);
        bytes_copy(mirror->blocks + filled_bytes, part);
        file->end += part.size;
    }
    return 0;
}

/* ---- Segments ---- */

static int make_file(struct mirror *mirror, const char *name, bool is_recycled) {
    struct io *io = mirror->io;
    if (is_recycled) {
        int result = io->system->rename(io, mirror->directory, spare_name(--mirror->spare_count).text, name);
        return result < 0 ? result : io->system->open(io, mirror->directory, name, false);
    }
    int64_t free_bytes = measure(mirror);
    if (free_bytes >= 0 && (uint64_t)free_bytes < mirror->reserved_bytes + mirror->segment_bytes)
        return -ENOSPC;
    return io->system->open(io, mirror->directory, name, true);
}

static int begin_segment(struct mirror *mirror, struct mirror_file *file, uint64_t number) {
    struct io *io = mirror->io;
    int result = flush(mirror);
    if (result < 0)
        return result;
    io_close(io, &file->fd);
    file->number = number;
    file->end = file->used = 0;
    file->is_recycled = mirror->spare_count > 0;
    if ((file->fd = make_file(mirror, segment_name(number).text, file->is_recycled)) < 0)
        return file->fd;
    if ((result = io->system->allocate(io, file->fd, mirror->segment_bytes)) < 0 || !mirror->is_synced)
        return result;
    io->system->bypass_cache(io, file->fd);
    return io_sync(io, mirror->directory);
}

static int add_bytes(struct mirror *mirror, struct mirror_file *file, const struct chunk *chunk) {
    uint64_t number = chunk->place.segment_number;
    bool begins = chunk->place.offset == 0 && number > file->number;
    if (!chunk_is_intact(chunk))
        return -EBADMSG;
    if (!begins && (file->fd < 0 || number != file->number || chunk->place.offset != file->end))
        return -EPROTO;
    int result = begins ? begin_segment(mirror, file, number) : 0;
    return result < 0 ? result : stage(mirror, file, buffer_slice(chunk->bytes));
}

static int free_segment(struct mirror *mirror, uint64_t number) {
    struct io *io = mirror->io;
    struct file_name name = segment_name(number);
    bool is_kept = mirror->spare_count < SPARE_COUNT_MAX;
    if (number == mirror->background.number)
        io_close(io, &mirror->background.fd);
    int result =
        is_kept ? io->system->rename(io, mirror->directory, name.text, spare_name(mirror->spare_count).text)
                : io->system->remove(io, mirror->directory, name.text);
    mirror->spare_count += is_kept && result == 0;
    return result == -ENOENT ? 0 : result;
}

/* Only what the survey found can lie in a longer run. */
static int free_segments(struct mirror *mirror, uint64_t first, uint64_t last) {
    if (last >= mirror->head.number)
        return 0;
    if (first == last)
        return free_segment(mirror, first);
    int result = 0;
    ARRAY_EACH (number, &mirror->numbers)
        if (result == 0 && *number >= first && *number <= last)
            result = free_segment(mirror, *number);
    return result;
}

/* ---- Orders ---- */

static int begin(struct mirror *mirror, const struct chunk *chunk) {
    struct identity identity = {FORMAT_MIRRORED, {chunk->begin.id_high, chunk->begin.id_low}, ""};
    name_copy(identity.node_id, mirror->node_id);
    mirror->directory_id = identity.directory_id;
    mirror->segment_bytes = MIN(chunk->begin.segment_bytes, 1024 * MIB);
    int result = mirror_empty(mirror);
    return result < 0 ? result : identity_write(mirror->io, mirror->directory, &identity);
}

static int become_whole(struct mirror *mirror) {
    struct io *io = mirror->io;
    int result = io->system->rename(io, mirror->directory, PARTIAL_MIRROR_NAME, WHOLE_MIRROR_NAME);
    if (result == 0)
        result = io_sync(io, mirror->directory);
    mirror->is_whole = result == 0;
    return result;
}

static int carry_out(struct mirror *mirror, const struct chunk *chunk) {
    if (chunk->kind == CHUNK_HEAD || chunk->kind == CHUNK_BACKGROUND)
        return add_bytes(mirror, chunk->kind == CHUNK_HEAD ? &mirror->head : &mirror->background, chunk);
    if (chunk->kind == CHUNK_MARK) {
        mirror->lsn = chunk->mark.lsn;
        mirror->marked = (struct journal_location){mirror->head.number, mirror->head.end};
        return 0;
    }
    int result = flush(mirror);
    if (result < 0)
        return result;
    if (chunk->kind == CHUNK_FREE)
        return free_segments(mirror, chunk->free.first, chunk->free.last);
    return chunk->kind == CHUNK_BEGIN ? begin(mirror, chunk) : become_whole(mirror);
}

/* It never leads the head, so any older one is as true, and no failure matters. */
static void raise_watermark(struct mirror *mirror) {
    struct io *io = mirror->io;
    struct watermark_file file = {mirror->marked.segment_number, mirror->marked.offset, 0, 0};
    uint64_t now_ns = io->system->now_ns(io);
    if (file.offset == 0 || (mirror->is_synced && now_ns < mirror->watermark_ns + WATERMARK_INTERVAL_NS))
        return;
    if (mirror->watermark_fd < 0)
        mirror->watermark_fd = io->system->open(io, mirror->directory, WATERMARK_NAME, true);
    file.checksum = watermark_checksum(mirror->directory_id, &file);
    if (mirror->watermark_fd >= 0)
        (void)io_write_all(io, mirror->watermark_fd, &file, sizeof file, 0);
    mirror->watermark_ns = now_ns;
}

static int carry_out_all(struct mirror *mirror, struct chunks *chunks) {
    int result = chunks->failed ? -ENOMEM : mirror_lock(mirror);
    for (struct chunk chunk; result == 0 && chunks_pop(chunks, &chunk); buffer_release(chunk.bytes))
        result = carry_out(mirror, &chunk);
    chunks_clear(chunks);
    return result;
}

int mirror_store(struct mirror *mirror, struct chunks *chunks) {
    bool is_idle = chunks_are_empty(chunks);
    int result = carry_out_all(mirror, chunks);
    if (result < 0 || (result = flush(mirror)) < 0)
        return result;
    if (is_idle && mirror->head.fd >= 0) {
        name_written(mirror, &mirror->head);
        if (!mirror->io->system->is_at(mirror->io, mirror->head.fd, AT_FDCWD, mirror->written_path))
            return -ESTALE;
    }
    raise_watermark(mirror);
    if (mirror->is_tight)
        (void)measure(mirror);
    return 0;
}

bool mirror_can_stage(const struct mirror *mirror, const struct chunks *chunks, uint64_t now_ns) {
    bool has_bytes = false;
    if (!mirror->is_synced || mirror->is_tight || mirror->head.fd < 0 || mirror->blocks == NULL ||
        chunks->bytes > SMALL_GROUP_BYTES_MAX || now_ns >= mirror->watermark_ns + WATERMARK_INTERVAL_NS)
        return false;
    for (size_t i = chunks->first; i < chunks->all.count; i++) {
        const struct chunk *chunk = &chunks->all.items[i];
        bool extends_head = chunk->kind == CHUNK_HEAD && chunk->place.segment_number == mirror->head.number;
        if (!extends_head && chunk->kind != CHUNK_MARK)
            return false;
        has_bytes |= extends_head && chunk->bytes->size > 0;
    }
    return has_bytes;
}

int mirror_stage(struct mirror *mirror, struct chunks *chunks, struct io_request *write) {
    int result = carry_out_all(mirror, chunks);
    if (result < 0)
        return result;
    write->offset = end_stage(mirror);
    write->fd = mirror->head.fd;
    write->vectors = &mirror->unwritten;
    write->vector_count = 1;
    write->path = mirror->written_path;
    return 0;
}
