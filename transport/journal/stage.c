/*
 * Makes appended records into the bytes of a write. The work is done without the lock, and in sync mode while
 * the last write is still in flight.
 *
 *     a segment's unstaged records --take--> taken --checksum--> sealed --copy--> the next stage
 *
 * In sync mode a write goes past the page cache, since filling that costs more than the disk does. Such a
 * write is of whole blocks, which is what the copy is for. In buffered mode the write is made from `sealed`.
 *
 *     [ the last block's old bytes | new bytes | zeros, to the end of a block ]
 */
#include "transport/journal/internal.h"

#include <errno.h>

#define SMALL_STAGE_BYTES MIB /* Until a write needs more, or if there is no more to be had. */

static bool widen(struct stage *stage, size_t bytes) {
    uint8_t *blocks = pages_allocate(bytes);
    if (blocks == NULL)
        return false;
    if (stage->blocks != NULL)
        memcpy(blocks, stage->blocks, stage->end - stage->start);
    free(stage->blocks);
    stage->blocks = blocks;
    stage->capacity = bytes;
    return true;
}

/* ---- Without the lock ---- */

static void seal(struct journal *journal, struct pending_record *pending) {
    struct gather *sealed = &journal->stager.sealed;
    if (!rope_flatten(&pending->operations)) {
        sealed->failed = true;
        return;
    }
    struct record record = {.operations = encoder_slice(&pending->operations.encoder),
                            .synced = pending->synced,
                            .has_spare = pending->has_spare};
    if (pending->batch != NULL)
        record.batch = buffer_slice(pending->batch);
    struct record_place place = {journal->directory_id, journal->stager.segment_number,
                                 pending->mark.offset - record_bytes(&record)};
    struct record_header header = record_header_of(&record, &place);
    gather_copy(sealed, &header, sizeof header);
    if (pending->batch != NULL)
        gather_refer(sealed, pending->batch);
    gather_copy(sealed, record.operations.data, record.operations.size);
    if (journal->stager.taps)
        tap_record(journal, pending, &header);
}

static void copy_to_blocks(struct journal *journal) {
    struct stager *stager = &journal->stager;
    struct stage *stage = &stager->next;
    size_t filled_bytes = stage->end - stage->start;
    if (filled_bytes + stager->sealed.bytes > stage->capacity && stage->capacity < WRITE_BYTES_MAX)
        widen(stage, WRITE_BYTES_MAX);
    size_t bytes = MIN(stager->sealed.bytes, stage->capacity - filled_bytes);
    gather_read(&stager->sealed, stage->blocks + filled_bytes, bytes);
    gather_consume(&stager->sealed, bytes);
    stage->end += bytes;

    stage->padded_end = io_block_ceiling(stage->end);
    if (stage->padded_end > stager->used)
        stage->padded_end = MAX(stage->padded_end, MIN(stage->start + ZEROED_AHEAD_BYTES,
                                                       io_block_floor(journal->config.segment_bytes)));
    memset(stage->blocks + filled_bytes + bytes, 0, stage->padded_end - stage->end);
}

static int stage_taken(struct io_request *request) {
    struct journal *journal = CONTAINER_OF(request, struct journal, stager.request);
    struct stager *stager = &journal->stager;
    struct io *io = journal->runtime->io;
    if (stager->cached_fd >= 0)
        io->system->bypass_cache(io, stager->cached_fd);
    stager->cached_fd = -1;

    LIST_EACH (pending, &stager->taken, struct pending_record, entry)
        seal(journal, pending);
    pending_records_destroy(&stager->taken);
    if (stager->sealed.failed || (stager->taps && !tap_finish(journal)))
        return -ENOMEM;
    if (journal_is_synced(journal))
        copy_to_blocks(journal);
    else
        stager->next.end = stager->taken_mark.offset;
    if (stager->next.end == stager->taken_mark.offset)
        stager->next.mark = stager->taken_mark;
    return 0;
}

/* ---- With it ---- */

static void on_staged(struct io_request *request) {
    struct journal *journal = CONTAINER_OF(request, struct journal, stager.request);
    journal->stager.has_just_finished = true;
    if (request->result < 0)
        runtime_fail_no_memory(journal->runtime);
    else
        tap_collect(journal);
}

void stage_init(struct journal *journal) {
    struct stager *stager = &journal->stager;
    stager->request = (struct io_request){.kind = IO_COMPUTE, .call = stage_taken, .done = on_staged};
    stager->sealed.pool = &journal->runtime->buffers;
    list_init(&stager->taken);
}

void stage_fini(struct journal *journal) {
    (void)io_await(journal->runtime->io, &journal->stager.request);
    gather_fini(&journal->stager.sealed);
    encoder_fini(&journal->stager.small_bytes);
    chunks_fini(&journal->stager.tapped);
    chunks_fini(&journal->tapped);
    free(journal->stager.next.blocks);
    free(journal->writer.stage.blocks);
}

/* `old_bytes` are those of the file's block in which the mark lies. They may be NULL at a block's start. */
static void begin_next(struct journal *journal, uint64_t end, struct journal_mark mark,
                       const uint8_t *old_bytes) {
    struct stage *next = &journal->stager.next;
    next->start = io_block_floor(end);
    next->end = next->padded_end = end;
    next->mark = mark;
    if (next->blocks != NULL && old_bytes != NULL)
        memcpy(next->blocks, old_bytes, end - next->start);
}

void stage_begin(struct journal *journal, const struct segment *segment, const uint8_t *bytes) {
    struct stager *stager = &journal->stager;
    struct stage *written = &journal->writer.stage;
    bool has_blocks = journal_is_synced(journal) && segment->fd >= 0;
    stager->segment_number = segment->number;
    stager->cached_fd = has_blocks ? segment->fd : -1;
    stager->taken_mark = (struct journal_mark){segment->written, journal->durable};
    if (has_blocks && written->blocks == NULL &&
        (!widen(&stager->next, SMALL_STAGE_BYTES) || !widen(written, SMALL_STAGE_BYTES)))
        runtime_fail_no_memory(journal->runtime);
    written->end = written->padded_end = segment->written;
    begin_next(journal, segment->written, stager->taken_mark,
               bytes != NULL ? bytes + io_block_floor(segment->written) : NULL);
}

/* A record that is too large for any stage goes through several. */
static bool fits(const struct journal *journal, const struct pending_record *pending) {
    const struct stager *stager = &journal->stager;
    return pending->mark.offset - stager->next.start <= WRITE_BYTES_MAX ||
           stager->taken_mark.offset == journal->writer.stage.end;
}

bool stage_more(struct journal *journal) {
    struct stager *stager = &journal->stager;
    struct segment *segment = journal->writer.segment;
    if (segment == journal->current)
        append_close_record(journal);
    LIST_EACH_SAFE (pending, &segment->unstaged, struct pending_record, entry) {
        if (journal->gate.is_backed_up || !fits(journal, pending))
            break;
        list_remove(&pending->entry);
        list_append(&stager->taken, &pending->entry);
        stager->taken_mark = pending->mark;
    }
    bool is_full =
        journal_is_synced(journal) && stager->next.end - stager->next.start == stager->next.capacity;
    if (list_is_empty(&stager->taken) && (is_full || stager->next.end == stager->taken_mark.offset))
        return false;
    stager->taps = journal->gate.taps && !list_is_empty(&stager->taken);
    stager->used = MAX(segment->used, journal->writer.stage.padded_end);
    stager->request.work_bytes =
        journal_is_synced(journal) ? stager->taken_mark.offset - stager->next.end : 0;
    io_submit(journal->runtime->io, &stager->request);
    return true;
}

void stage_hand_over(struct journal *journal) {
    struct stage *written = &journal->writer.stage;
    struct stage spent = *written;
    *written = journal->stager.next;
    journal->stager.next = spent;
    begin_next(journal, written->end, written->mark,
               written->blocks != NULL ? written->blocks + (io_block_floor(written->end) - written->start)
                                       : NULL);
}
