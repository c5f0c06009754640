/*
 * Moves staged bytes to the disk, one write at a time and one segment after another, so a crash can tear
 * nothing but the end of the last. In sync mode a write and its sync are one request.
 *
 * An idle journal writes at once if someone awaits what it has. What nobody awaits, such as a peer's ack,
 * waits a moment for company, since a sync for that alone would only hold up the next commit.
 */
#include "transport/journal/internal.h"

#include <errno.h>

#define UNAWAITED_NS (2 * MILLISECOND_NS)
#define IDLE_NS (200 * MILLISECOND_NS)

static void advance(struct journal *journal, uint64_t written) {
    struct segment *segment = journal->writer.segment;
    const struct stage *stage = &journal->writer.stage;
    journal->unwritten_bytes -= written - segment->written;
    journal->runtime->counters.journal_bytes_written += written - segment->written;
    segment->written = written;
    if (written == stage->end && stage->mark.lsn > journal->durable) {
        journal_set_durable(journal, stage->mark.lsn);
        watermark_raise(journal, segment, stage->mark.offset);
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
    if (!has_progressed(journal, request->result))
        return;
    gather_consume(&journal->stager.sealed, (size_t)request->result);
    advance(journal, request->offset + (uint64_t)request->result);
}

static void on_synced(struct io_request *request) {
    struct journal *journal = CONTAINER_OF(request, struct journal, writer.request);
    struct segment *segment = journal->writer.segment;
    int old_bytes = (int)(segment->written - request->offset);
    if (!has_progressed(journal, request->result < 0 ? request->result : MAX(request->result - old_bytes, 0)))
        return;

    uint64_t reached = request->offset + (uint64_t)request->result;
    advance(journal, MIN(reached, journal->writer.stage.end));
    segment->synced = segment->written;
    segment->used = MAX(segment->used, reached);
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
    stage_init(journal);
}

void write_begin(struct journal *journal, struct segment *segment, const uint8_t *bytes) {
    journal->writer.segment = segment;
    journal->writer.request.fd = segment->fd;
    journal->writer.request.path = custody_watch(journal, segment);
    stage_begin(journal, segment, bytes);
}

static void sync_names(struct journal *journal) {
    uint64_t newest = journal_newest_segment(journal)->number;
    if (!journal_is_synced(journal))
        journal->writer.named = MAX(journal->writer.named, newest);
    if (journal->writer.named >= newest || journal->writer.directory_sync.pending)
        return;
    journal->writer.named_goal = newest;
    journal->writer.directory_sync.fd = journal->directory;
    io_submit(journal->runtime->io, &journal->writer.directory_sync);
}

static void leave_finished_segments(struct journal *journal) {
    if (journal->custody.patrol.pending || journal->gate.is_held)
        return;
    for (struct segment *segment;
         (segment = journal->writer.segment) != journal->current && segment->written == segment->end;)
        write_begin(journal, LIST_NEXT(&journal->segments, segment, struct segment, entry), NULL);
}

/* Writes what is left of the stage: all of it, unless the last write was short or refused. */
static void submit_write(struct journal *journal) {
    struct journal_writer *writer = &journal->writer;
    const struct stage *stage = &writer->stage;
    if (journal_is_synced(journal)) {
        writer->request.offset = io_block_floor(writer->segment->written);
        writer->vectors[0] = (struct iovec){stage->blocks + (writer->request.offset - stage->start),
                                            stage->padded_end - writer->request.offset};
        writer->request.vector_count = 1;
    } else {
        writer->request.offset = writer->segment->written;
        writer->request.vector_count = gather_peek(&journal->stager.sealed, WRITE_BYTES_MAX, writer->vectors,
                                                   NULL, JOURNAL_VECTOR_COUNT);
    }
    io_submit(journal->runtime->io, &writer->request);
}

static bool is_due(struct journal *journal) {
    struct journal_writer *writer = &journal->writer;
    if (journal->durable == journal->appended)
        return false;
    if (journal_is_pressed(journal) || !journal_is_synced(journal))
        return true;
    if (writer->due_ns == 0)
        writer->due_ns = journal->runtime->now_ns + UNAWAITED_NS;
    return runtime_reached(journal->runtime, writer->due_ns);
}

static void stage_ahead(struct journal *journal) {
    if (journal_is_synced(journal) && !journal->stager.request.pending &&
        journal->writer.segment->end - journal->stager.next.end >= SMALL_WRITE_BYTES)
        stage_more(journal);
}

/* What came during the last write joins the stage first, but only once, or a busy node would never write. */
static void start_write(struct journal *journal) {
    struct journal_writer *writer = &journal->writer;
    struct stager *stager = &journal->stager;
    if (writer->segment->written < writer->stage.end) {
        if (!writer->is_refused || runtime_reached(journal->runtime, writer->retry_ns))
            submit_write(journal);
        return;
    }
    if (stager->request.pending || journal->gate.is_held || !is_due(journal) ||
        (!stager->has_just_finished && stage_more(journal)) || stager->next.end == writer->stage.end)
        return;
    stage_hand_over(journal);
    writer->due_ns = 0;
    submit_write(journal);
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
    const struct journal_writer *writer = &journal->writer;
    vouch_when_idle(journal);
    sync_names(journal);
    leave_finished_segments(journal);
    if (journal->runtime->failure != FLOWRING_OK)
        return;
    if (!writer->request.pending && writer->segment->number <= writer->named)
        start_write(journal);
    if (writer->request.pending)
        stage_ahead(journal);
    journal->stager.has_just_finished = false;
}
