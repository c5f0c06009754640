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

#define WRITE_BYTES_MAX (4 * MIB)
#define SMALL_STAGE_BYTES MIB /* Until a write needs more, or if there is no more to be had. */
#define IDLE_NS (200 * MILLISECOND_NS)

/* The first write to a block must sync the file's map too. So one write does that for many that follow. */
#define ZEROED_AHEAD_BYTES (256 * KIB)

static void consume(struct journal *journal, size_t bytes) {
    struct segment *segment = journal->writer.segment;
    gather_consume(&segment->unwritten, bytes);
    segment->written += bytes;
    journal->unwritten_bytes -= bytes;
    journal->runtime->counters.journal_bytes_written += bytes;
    if (segment->written == journal->writer.goal.offset) {
        journal->durable = journal->writer.goal.lsn;
        watermark_raise(journal, segment);
    }
}

/* Only a lack of space is tried again, and with all of the bytes: a sync alone could succeed without them. */
static bool has_progressed(struct journal *journal, int result) {
    journal->writer.is_refused = result == 0 || result == -ENOSPC || result == -EDQUOT;
    if (journal->writer.is_refused)
        journal->writer.retry_ns = journal->runtime->now_ns + SPACE_RETRY_NS;
    else if (result < 0)
        journal_fail(journal, result, "write", journal->writer.segment->number);
    return result > 0;
}

static void on_written(struct io_request *request) {
    struct journal *journal = CONTAINER_OF(request, struct journal, writer.request);
    if (has_progressed(journal, request->result))
        consume(journal, (size_t)request->result);
}

static void on_synced(struct io_request *request) {
    struct journal *journal = CONTAINER_OF(request, struct journal, writer.request);
    struct segment *segment = journal->writer.segment;
    int old_bytes = (int)(segment->written - request->offset);
    int result = request->result < 0 ? request->result : MAX(request->result - old_bytes, 0);
    if (!has_progressed(journal, result))
        return;

    consume(journal, MIN((size_t)result, journal->writer.staged_bytes));
    memmove(journal->writer.stage,
            journal->writer.stage + (io_block_floor(segment->written) - request->offset),
            segment->written % IO_BLOCK_BYTES);
    segment->synced = segment->written;
    segment->used = MAX(segment->used, request->offset + (uint64_t)request->result);
    journal->writer.synced_ns = journal->runtime->now_ns;
    journal->runtime->counters.journal_syncs++;
}

static void on_directory_synced(struct io_request *request) {
    struct journal *journal = CONTAINER_OF(request, struct journal, writer.directory_sync);
    if (request->result < 0)
        journal_fail(journal, request->result, "sync the name of", journal->writer.named_goal);
    else
        journal->writer.named = journal->writer.named_goal;
}

void write_init(struct journal *journal) {
    journal->writer.request =
        (struct io_request){.kind = journal_is_synced(journal) ? IO_WRITE_SYNCED : IO_WRITE,
                            .vectors = journal->writer.vectors,
                            .done = journal_is_synced(journal) ? on_synced : on_written};
    journal->writer.directory_sync = (struct io_request){.kind = IO_SYNC, .done = on_directory_synced};
}

static bool widen_stage(struct journal *journal, size_t bytes) {
    uint8_t *stage = pages_allocate(bytes);
    if (stage == NULL)
        return false;
    if (journal->writer.stage != NULL)
        memcpy(stage, journal->writer.stage, IO_BLOCK_BYTES);
    free(journal->writer.stage);
    journal->writer.stage = stage;
    journal->writer.stage_capacity = bytes;
    return true;
}

void write_begin(struct journal *journal, struct segment *segment, const uint8_t *bytes) {
    struct io *io = journal->runtime->io;
    journal->writer.segment = segment;
    journal->writer.request.fd = segment->fd;
    journal->writer.request.path = custody_watch(journal, segment);
    journal->writer.goal = (struct journal_mark){segment->written, journal->durable};
    if (!journal_is_synced(journal) || segment->fd < 0)
        return;

    io->system->bypass_cache(io, segment->fd);
    if (journal->writer.stage == NULL && !widen_stage(journal, SMALL_STAGE_BYTES))
        runtime_fail_no_memory(journal->runtime);
    else if (bytes != NULL)
        memcpy(journal->writer.stage, bytes + io_block_floor(segment->written),
               segment->written % IO_BLOCK_BYTES);
}

static void sync_names(struct journal *journal) {
    uint64_t newest = (journal->spare != NULL ? journal->spare : journal->current)->number;
    if (!journal_is_synced(journal))
        journal->writer.named = newest;
    if (journal->writer.named >= newest || journal->writer.directory_sync.pending)
        return;
    journal->writer.named_goal = newest;
    journal->writer.directory_sync.fd = journal->directory;
    io_submit(journal->runtime->io, &journal->writer.directory_sync);
}

static void leave_finished_segments(struct journal *journal) {
    if (journal->custody.patrol.pending)
        return;
    for (struct segment *segment;
         (segment = journal->writer.segment) != journal->current && segment->written == segment->end;) {
        io_close(journal->runtime->io, &segment->fd);
        gather_fini(&segment->unwritten);
        write_begin(journal, LIST_NEXT(&journal->segments, segment, struct segment, entry), NULL);
    }
}

static void stage_write(struct journal *journal, size_t bytes) {
    const struct segment *segment = journal->writer.segment;
    uint64_t start = io_block_floor(segment->written);
    size_t old_bytes = segment->written - start;
    if (old_bytes + bytes > journal->writer.stage_capacity &&
        journal->writer.stage_capacity < WRITE_BYTES_MAX)
        widen_stage(journal, WRITE_BYTES_MAX);
    journal->writer.staged_bytes = MIN(bytes, journal->writer.stage_capacity - old_bytes);
    size_t filled_bytes = old_bytes + journal->writer.staged_bytes;
    uint64_t end = io_block_ceiling(start + filled_bytes);
    if (end > segment->used)
        end = MAX(end, MIN(start + ZEROED_AHEAD_BYTES, io_block_floor(journal->config.segment_bytes)));

    gather_read(&segment->unwritten, journal->writer.stage + old_bytes, journal->writer.staged_bytes);
    memset(journal->writer.stage + filled_bytes, 0, end - start - filled_bytes);
    journal->writer.vectors[0] = (struct iovec){journal->writer.stage, end - start};
    journal->writer.request.vector_count = 1;
    journal->writer.request.offset = start;
}

static void start_write(struct journal *journal) {
    struct segment *segment = journal->writer.segment;
    if (journal->writer.request.pending || segment->number > journal->writer.named ||
        (journal->writer.is_refused && !runtime_reached(journal->runtime, journal->writer.retry_ns)))
        return;

    if (segment->written == journal->writer.goal.offset) {
        append_close_record(journal);
        journal->writer.goal = (struct journal_mark){segment->end, segment->lsn};
    }
    size_t bytes = MIN(journal->writer.goal.offset - segment->written, WRITE_BYTES_MAX);
    if (bytes == 0 || journal->runtime->failure != FLOWRING_OK)
        return;
    if (journal_is_synced(journal)) {
        stage_write(journal, bytes);
    } else {
        journal->writer.request.offset = segment->written;
        journal->writer.request.vector_count =
            gather_peek(&segment->unwritten, bytes, journal->writer.vectors, NULL, JOURNAL_VECTOR_COUNT);
    }
    io_submit(journal->runtime->io, &journal->writer.request);
}

/* Until a later record says that the last group was synced, damage to it would pass for a torn tail. */
static void vouch_when_idle(struct journal *journal) {
    if (!journal_is_synced(journal) || journal->durable < journal->appended ||
        journal->writer.vouched == journal->appended || journal_lacks(journal, 0) ||
        !runtime_reached(journal->runtime, journal->writer.synced_ns + IDLE_NS))
        return;
    append_empty_record(journal);
    journal->writer.vouched = journal->appended;
}

void write_step(struct journal *journal) {
    vouch_when_idle(journal);
    sync_names(journal);
    leave_finished_segments(journal);
    start_write(journal);
}
