/*
 * Moves appended bytes to the disk, one write at a time and one segment after another, so a crash can tear
 * nothing but the end of the last.
 *
 * In sync mode a write and its sync are one request, which goes past the page cache: filling that costs more
 * than the disk does. Such a write is of whole blocks, so it is put together on a stage first.
 *
 *     [ the last block's old bytes | new bytes | zeros, to the end of a block ]
 */
#include "transport/journal/internal.h"

#include <errno.h>
#include <stdlib.h>

#define WRITE_BYTES_MAX (4 * MIB)
#define SMALL_STAGE_BYTES MIB /* Until a write needs more, or if there is no more to be had. */
#define IDLE_NS (200 * MILLISECOND_NS)

/* The first write to a block must sync the file's map too. So one write does that for many that follow. */
#define ZEROED_AHEAD_BYTES (256 * KIB)

static void consume(struct journal *journal, size_t bytes) {
    struct segment *segment = journal->writing;
    gather_consume(&segment->unwritten, bytes);
    segment->written += bytes;
    journal->unwritten_bytes -= bytes;
    journal->runtime->counters.journal_bytes_written += bytes;
    if (segment->written == journal->write_goal.offset) {
        journal->durable = journal->write_goal.lsn;
        watermark_raise(journal, segment);
    }
}

/* Only a lack of space is tried again, and then all of the bytes are: a sync alone could succeed without
 * them. */
static bool has_progressed(struct journal *journal, int result) {
    journal->write_refused = result == 0 || result == -ENOSPC || result == -EDQUOT;
    if (journal->write_refused)
        journal->write_retry_ns = journal->runtime->now_ns + SPACE_RETRY_NS;
    else if (result < 0)
        journal_fail(journal, result, "write", journal->writing->number);
    return result > 0;
}

static void on_written(struct io_request *request) {
    struct journal *journal = CONTAINER_OF(request, struct journal, write);
    if (has_progressed(journal, request->result))
        consume(journal, (size_t)request->result);
}

static void on_synced(struct io_request *request) {
    struct journal *journal = CONTAINER_OF(request, struct journal, write);
    struct segment *segment = journal->writing;
    int old_bytes = (int)(segment->written - request->offset);
    int result = request->result < 0 ? request->result : MAX(request->result - old_bytes, 0);
    if (!has_progressed(journal, result))
        return;

    consume(journal, MIN((size_t)result, journal->staged_bytes));
    memmove(journal->stage, journal->stage + (io_block_floor(segment->written) - request->offset),
            segment->written % IO_BLOCK_BYTES);
    segment->synced = segment->written;
    segment->used = MAX(segment->used, request->offset + (uint64_t)request->result);
    journal->synced_ns = journal->runtime->now_ns;
    journal->runtime->counters.journal_syncs++;
}

static void on_directory_synced(struct io_request *request) {
    struct journal *journal = CONTAINER_OF(request, struct journal, directory_sync);
    if (request->result < 0)
        journal_fail(journal, request->result, "sync the name of", journal->named_goal);
    else
        journal->named = journal->named_goal;
}

void write_init(struct journal *journal) {
    journal->write = (struct io_request){.kind = journal_is_synced(journal) ? IO_WRITE_SYNCED : IO_WRITE,
                                         .vectors = journal->vectors,
                                         .done = journal_is_synced(journal) ? on_synced : on_written};
    journal->directory_sync = (struct io_request){.kind = IO_SYNC, .done = on_directory_synced};
}

static bool widen_stage(struct journal *journal, size_t bytes) {
    uint8_t *stage = pages_allocate(bytes);
    if (stage == NULL)
        return false;
    if (journal->stage != NULL)
        memcpy(stage, journal->stage, IO_BLOCK_BYTES);
    free(journal->stage);
    journal->stage = stage;
    journal->stage_capacity = bytes;
    return true;
}

void write_begin(struct journal *journal, struct segment *segment, const uint8_t *bytes) {
    struct io *io = journal->runtime->io;
    journal->writing = segment;
    journal->write.fd = segment->fd;
    journal->write.path = custody_watch(journal, segment);
    journal->write_goal = (struct journal_mark){segment->written, journal->durable};
    if (!journal_is_synced(journal) || segment->fd < 0)
        return;

    io->system->bypass_cache(io, segment->fd);
    if (journal->stage == NULL && !widen_stage(journal, SMALL_STAGE_BYTES))
        runtime_fail_no_memory(journal->runtime);
    else if (bytes != NULL)
        memcpy(journal->stage, bytes + io_block_floor(segment->written), segment->written % IO_BLOCK_BYTES);
}

static void sync_names(struct journal *journal) {
    uint64_t newest = (journal->spare != NULL ? journal->spare : journal->current)->number;
    if (!journal_is_synced(journal))
        journal->named = newest;
    if (journal->named >= newest || journal->directory_sync.pending)
        return;
    journal->named_goal = newest;
    journal->directory_sync.fd = journal->directory;
    io_submit(journal->runtime->io, &journal->directory_sync);
}

static void leave_finished_segments(struct journal *journal) {
    if (journal->custody.patrol.pending)
        return;
    for (struct segment *segment;
         (segment = journal->writing) != journal->current && segment->written == segment->end;) {
        io_close(journal->runtime->io, &segment->fd);
        gather_fini(&segment->unwritten);
        write_begin(journal, LIST_NEXT(&journal->segments, segment, struct segment, entry), NULL);
    }
}

static void stage_write(struct journal *journal, size_t bytes) {
    const struct segment *segment = journal->writing;
    uint64_t start = io_block_floor(segment->written);
    size_t old_bytes = segment->written - start;
    if (old_bytes + bytes > journal->stage_capacity && journal->stage_capacity < WRITE_BYTES_MAX)
        widen_stage(journal, WRITE_BYTES_MAX);
    journal->staged_bytes = MIN(bytes, journal->stage_capacity - old_bytes);
    size_t filled_bytes = old_bytes + journal->staged_bytes;
    uint64_t end = io_block_ceiling(start + filled_bytes);
    if (end > segment->used)
        end = MAX(end, MIN(start + ZEROED_AHEAD_BYTES, io_block_floor(journal->config.segment_bytes)));

    gather_read(&segment->unwritten, journal->stage + old_bytes, journal->staged_bytes);
    memset(journal->stage + filled_bytes, 0, end - start - filled_bytes);
    journal->vectors[0] = (struct iovec){journal->stage, end - start};
    journal->write.vector_count = 1;
    journal->write.offset = start;
}

static void start_write(struct journal *journal) {
    struct segment *segment = journal->writing;
    if (journal->write.pending || segment->number > journal->named ||
        (journal->write_refused && !runtime_reached(journal->runtime, journal->write_retry_ns)))
        return;

    if (segment->written == journal->write_goal.offset) {
        append_close_record(journal);
        journal->write_goal = (struct journal_mark){segment->end, segment->lsn};
    }
    size_t bytes = MIN(journal->write_goal.offset - segment->written, WRITE_BYTES_MAX);
    if (bytes == 0 || journal->runtime->failure != FLOWRING_OK)
        return;
    if (journal_is_synced(journal)) {
        stage_write(journal, bytes);
    } else {
        journal->write.offset = segment->written;
        journal->write.vector_count =
            gather_peek(&segment->unwritten, bytes, journal->vectors, NULL, JOURNAL_VECTOR_COUNT);
    }
    io_submit(journal->runtime->io, &journal->write);
}

/* Until a later record says that the last group was synced, damage to it would pass for a torn tail. */
static void vouch_when_idle(struct journal *journal) {
    if (!journal_is_synced(journal) || journal->durable < journal->appended ||
        journal->vouched == journal->appended || journal_lacks(journal, 0) ||
        !runtime_reached(journal->runtime, journal->synced_ns + IDLE_NS))
        return;
    append_empty_record(journal);
    journal->vouched = journal->appended;
}

void write_step(struct journal *journal) {
    vouch_when_idle(journal);
    sync_names(journal);
    leave_finished_segments(journal);
    start_write(journal);
}
