/*
 * The life of a segment file.
 *
 *     spare --roll--> current --roll--> kept while a batch is wanted --> free --> the next spare, or removed
 *
 * The spare is allocated ahead, so an append never waits for room and a full disk is known early. A segment
 * is free once no batch in it is wanted, a later checkpoint exists, and both facts are safe. When no spare
 * can be had, the current segment grows past its size, and the store lets only acknowledgements through.
 *
 * So the last segment that a disk holds must start with a checkpoint, which frees all before it. A roll
 * leaves the checkpoint out only if there is a second spare. This file decides, and segment_files.c makes the
 * calls.
 */
#include "transport/journal/internal.h"

#include <errno.h>

/* Rewriting a file's blocks syncs faster than filling new ones, so a few free segments are kept. */
enum { KEPT_FREE_COUNT = 2, SLACK_SEGMENT_COUNT = 4 };

/* A disk at its limit fills and empties with each segment, so it counts as full until it has room so long. */
#define RELIEF_NS (2 * SECOND_NS)
#define MEASURE_NS SECOND_NS

bool journal_is_done_with(const struct journal *journal, const struct segment *segment) {
    return segment_is_vacant(segment) && segment->number < journal_replay_start(journal) && segment->fd < 0 &&
           journal_is_safe(journal, segment->vacated_lsn);
}

static unsigned kept_count_max(const struct journal *journal) {
    bool needs_blocks =
        journal->writer.is_refused || journal->space.widening_refused || journal->space.copies_on_write;
    return needs_blocks ? 0 : KEPT_FREE_COUNT;
}

/* ---- How much room there is ---- */

static uint64_t allocation_bytes(const struct journal *journal) {
    return io_block_ceiling(journal->config.segment_bytes + journal->checkpoint.bytes);
}

static uint64_t disk_bytes(const struct journal *journal, const struct segment *segment) {
    if (segment == NULL)
        return 0;
    return MAX(MAX(segment->file_bytes, journal->config.segment_bytes),
               MAX(segment->end, segment->live_bytes));
}

/* From the last measurement. Two segments hold nothing: the spare, and the one that it leaves room for. */
static void reckon(struct journal *journal) {
    struct journal_space *space = &journal->space;
    uint64_t bytes = space->free_bytes;
    bool is_spare_empty = journal->spare != NULL && journal->spare->file_bytes == 0;
    bytes -= MIN(bytes, is_spare_empty ? allocation_bytes(journal) : 0);
    space->headroom_count = bytes / allocation_bytes(journal) + (journal->second_spare != NULL);

    unsigned free_count = 0;
    LIST_EACH (segment, &journal->segments, struct segment, entry) {
        bytes += disk_bytes(journal, segment);
        free_count += journal_is_done_with(journal, segment);
    }
    space->headroom_count += MIN(free_count, kept_count_max(journal));
    if (journal->spare == NULL && !space->spare_refused)
        space->headroom_count -= space->headroom_count > 0;
    bytes += disk_bytes(journal, journal->spare) + disk_bytes(journal, journal->second_spare);
    space->capacity =
        MAX(bytes - MIN(bytes, 2 * allocation_bytes(journal)), journal->config.segment_bytes / 2);
    space->capacity_max = MAX(space->capacity_max, space->capacity);
}

void journal_watch_room(struct journal *journal) {
    struct io *io = journal->runtime->io;
    if (journal_is_in_memory(journal) || journal_is_tight(journal) || journal->space.request.pending ||
        io->system->now_ns(io) < journal->space.measured_ns + MEASURE_NS)
        return;
    journal->space.must_measure = true;
    runtime_wake(journal->runtime);
}

/* ---- Changes to the files ---- */

static void note_refusal(struct journal *journal, int result, uint64_t segment_number) {
    if (result != -ENOSPC && result != -EDQUOT)
        journal_fail(journal, result, "create", segment_number);
    journal->space.retry_ns = journal->runtime->now_ns + SPACE_RETRY_NS;
}

/* There may have been a roll meanwhile. */
static void take_spare(struct journal *journal, struct segment *spare) {
    *(journal->spare == NULL ? &journal->spare : &journal->second_spare) = spare;
}

static void hear_of_new_spare(struct journal *journal, struct segment *spare, int result) {
    journal->space.spare_refused = result < 0;
    if (result >= 0) {
        take_spare(journal, spare);
        return;
    }
    note_refusal(journal, result, spare->number);
    segment_destroy(journal, spare);
}

static void hear_of_widening(struct journal *journal, struct segment *spare, int result) {
    take_spare(journal, spare);
    journal->space.widening_refused = result < 0;
    if (result < 0)
        note_refusal(journal, result, spare->number);
    else
        spare->widened_bytes = journal->space.change.batch_bytes;
}

static void hear_of_emptying(struct journal *journal, struct segment *spare, int result) {
    take_spare(journal, spare);
    if (result < 0) {
        journal->space.emptying_retry_ns = journal->runtime->now_ns + SPACE_RETRY_NS;
        return;
    }
    spare->file_bytes = spare->used = spare->widened_bytes = 0;
    journal->space.copies_on_write = true;
    journal->writer.is_refused = false;
}

static void on_changed(struct io_request *request) {
    struct journal *journal = CONTAINER_OF(request, struct journal, space.request);
    struct journal_space *space = &journal->space;
    const struct file_change *change = &space->change;
    if (change->kind == FILES_MAKE_SPARE)
        hear_of_new_spare(journal, change->segment, request->result);
    else if (change->kind == FILES_WIDEN_SPARE)
        hear_of_widening(journal, change->segment, request->result);
    else if (change->kind == FILES_EMPTY_SPARE)
        hear_of_emptying(journal, change->segment, request->result);
    else if (change->kind == FILES_REMOVE && request->result < 0 && request->result != -ENOENT)
        journal_fail(journal, request->result, "remove", change->old_segment->number);
    tap_free(journal, change->old_segment);
    segment_destroy(journal, change->old_segment);

    /* If the disk cannot be measured, only a refusal tells. */
    space->free_bytes = change->free_bytes >= 0 ? (uint64_t)change->free_bytes : INT64_MAX;
    space->measured_ns = journal->runtime->now_ns;
    reckon(journal);
}

static void start_change(struct journal *journal, const struct file_change *change) {
    journal->space.change = *change;
    journal->space.must_measure = false;
    io_submit_call(journal->runtime->io, &journal->space.request, segment_files_change, on_changed);
}

/* The spare is out of the journal's reach meanwhile, so that nothing is written to it. */
static void start_change_of_spare(struct journal *journal, struct segment **spare,
                                  struct file_change change) {
    change.segment = *spare;
    *spare = NULL;
    journal->space.spare_refused = false;
    start_change(journal, &change);
}

/*
 * Without syncs, a power loss can undo a file's rename and keep what was written under the new name. Those
 * records would pass for new ones if it got that name again. And under copy-on-write, old blocks are no room.
 */
static bool must_be_emptied(const struct journal *journal, const struct segment *segment) {
    return (segment->is_inherited && !journal_is_synced(journal)) || journal->space.copies_on_write;
}

static void start_making_spare(struct journal *journal) {
    const struct segment *newest = journal_newest_segment(journal);
    struct file_change change = {FILES_MAKE_SPARE,
                                 segment_create(journal, newest != NULL ? newest->number + 1 : 1),
                                 .file_bytes = allocation_bytes(journal), .starts_empty = true};
    if (change.segment == NULL)
        return;
    LIST_EACH (segment, &journal->segments, struct segment, entry) {
        if (journal_is_done_with(journal, segment)) {
            change.old_segment = segment;
            change.starts_empty = must_be_emptied(journal, segment);
            change.segment->used = segment->used;
            break;
        }
    }
    start_change(journal, &change);
}

bool space_make_spare(struct journal *journal) {
    start_making_spare(journal);
    (void)io_await(journal->runtime->io, &journal->space.request);
    return journal->spare != NULL;
}

/* The batch will fill the spare, so there must be room for the next spare too. */
static void start_widening(struct journal *journal) {
    size_t bytes = journal->space.wanted_batch_bytes;
    journal->space.wanted_batch_bytes = 0;
    if (journal->spare == NULL || bytes <= journal->spare->widened_bytes)
        return;
    start_change_of_spare(
        journal, &journal->spare,
        (struct file_change){FILES_WIDEN_SPARE, .batch_bytes = bytes,
                             .file_bytes = bytes + allocation_bytes(journal),
                             .spared_bytes = journal->second_spare == NULL ? allocation_bytes(journal) : 0});
}

/* A write that the disk refused would hold up the acknowledgements behind it, which are what frees space. */
bool journal_widen(struct journal *journal, size_t bytes) {
    if (journal_is_full(journal) || journal->spare == NULL)
        return false;
    if (bytes <= journal->spare->widened_bytes)
        return true;
    if (bytes > journal->space.wanted_batch_bytes) {
        journal->space.wanted_batch_bytes = bytes;
        runtime_wake(journal->runtime);
    }
    return false;
}

/* The oldest that the writer has left open. */
static void start_closing(struct journal *journal) {
    struct segment *oldest = journal->writer.segment;
    for (struct segment *before;
         (before = LIST_PREVIOUS(&journal->segments, oldest, struct segment, entry)) != NULL &&
         before->fd >= 0;)
        oldest = before;
    if (oldest == journal->writer.segment)
        return;
    start_change(journal, &(struct file_change){FILES_CLOSE, .fd = oldest->fd});
    oldest->fd = -1;
    journal->space.untidy = true;
}

/*
 * A filesystem that copies on write needs free blocks even to add to the last one, so on a full disk not even
 * acknowledgements could be written. The spare gives up its room for them, and stays as a sparse file.
 */
static bool must_empty_spare(struct journal *journal, const struct segment *spare) {
    const struct journal_writer *writer = &journal->writer;
    return writer->is_refused && !writer->request.pending && spare != NULL && spare->file_bytes > 0 &&
           writer->stage.end <= MAX(writer->segment->file_bytes, journal->config.segment_bytes) &&
           runtime_reached(journal->runtime, journal->space.emptying_retry_ns);
}

/* ---- A turn ---- */

void space_note_roll(struct journal *journal) {
    journal->spare = journal->second_spare;
    journal->second_spare = NULL;
    journal->space.spare_refused = false;
    journal->space.untidy = true;
    reckon(journal);
    runtime_wake(journal->runtime);
}

/* A backlog that drains while nothing new comes would otherwise wait for a checkpoint for ever. */
static bool needs_checkpoint(const struct journal *journal, uint64_t replayed_vacant_count) {
    bool is_cheap = journal->checkpoint.bytes < journal->config.segment_bytes / 16;
    return journal->recovery.damaged_number >= journal->checkpoint.segment_number ||
           (journal_is_tight(journal) ? replayed_vacant_count > 0
                                      : replayed_vacant_count > KEPT_FREE_COUNT && is_cheap);
}

static void tidy(struct journal *journal) {
    struct journal_space *space = &journal->space;
    struct segment *surplus = NULL;
    unsigned free_count = 0;
    uint64_t replayed_vacant_count = 0;

    space->untidy = false;
    LIST_EACH (segment, &journal->segments, struct segment, entry) {
        if (segment == journal->current || !segment_is_vacant(segment))
            continue;
        if (segment->number >= journal->checkpoint.segment_number)
            replayed_vacant_count++;
        else if (!journal_is_done_with(journal, segment))
            space->untidy = true;
        else if (++free_count > kept_count_max(journal) && surplus == NULL)
            surplus = segment;
    }
    if (free_count > 0)
        space->retry_ns = 0;
    space->untidy |= surplus != NULL;
    reckon(journal);

    if (surplus != NULL)
        start_change(journal, &(struct file_change){FILES_REMOVE, .old_segment = surplus});
    else if (must_empty_spare(journal, journal->second_spare))
        start_change_of_spare(journal, &journal->second_spare,
                              (struct file_change){.kind = FILES_EMPTY_SPARE});
    else if (must_empty_spare(journal, journal->spare))
        start_change_of_spare(journal, &journal->spare, (struct file_change){.kind = FILES_EMPTY_SPARE});
    else if (journal->spare != NULL && needs_checkpoint(journal, replayed_vacant_count))
        append_roll(journal, true);
}

/* In the order of urgency, until one has begun. Nothing tells us when another program frees space. */
static void start_next_change(struct journal *journal) {
    struct journal_space *space = &journal->space;
    const bool *is_busy = &space->request.pending;
    start_closing(journal);
    if (!*is_busy && journal_awaits_spare(journal))
        start_making_spare(journal);
    if (!*is_busy && space->wanted_batch_bytes > 0)
        start_widening(journal);
    if (!*is_busy && (space->untidy || journal_is_tight(journal)))
        tidy(journal);
    if (!*is_busy && (space->spare_refused || space->widening_refused) &&
        runtime_reached(journal->runtime, space->retry_ns)) {
        space->widening_refused = false;
        space->spare_refused &= journal->spare == NULL;
        if (space->spare_refused)
            start_making_spare(journal);
        runtime_wake(journal->runtime);
    }
    if (!*is_busy &&
        (space->must_measure || (journal_is_tight(journal) &&
                                 runtime_reached(journal->runtime, space->measured_ns + SPACE_RETRY_NS))))
        start_change(journal, &(struct file_change){.kind = FILES_MEASURE});
}

static void report_fullness(struct journal *journal) {
    struct runtime *runtime = journal->runtime;
    bool is_tight = journal_is_tight(journal);
    if (is_tight)
        journal->space.tight_ns = runtime->now_ns;
    if (is_tight == journal->space.reported_full ||
        (!is_tight && !runtime_reached(runtime, journal->space.tight_ns + RELIEF_NS)))
        return;
    journal->space.reported_full = !journal->space.reported_full;
    if (journal->space.reported_full)
        RUNTIME_ALARM(
            runtime,
            "the disk under %s is full; no flowfiles are accepted until some are consumed or space is freed",
            journal->config.directory);
    else
        RUNTIME_NOTICE(runtime, "the disk under %s has room again", journal->config.directory);
}

void space_step(struct journal *journal) {
    struct journal_space *space = &journal->space;
    if (!space->request.pending)
        start_next_change(journal);
    if (space->untidy || journal->live_bytes != space->moved_live_bytes)
        space->moved_ns = journal->runtime->now_ns;
    space->moved_live_bytes = journal->live_bytes;
    report_fullness(journal);
}

void journal_forsake(struct journal *journal, const struct segment *segment) {
    journal->recovery.damaged_number = MAX(journal->recovery.damaged_number, segment->number);
    journal->space.untidy = true;
}

struct segment *journal_find_sparse(const struct journal *journal) {
    uint64_t segment_bytes = journal->config.segment_bytes;
    uint64_t live_bytes_max = segment_bytes / 2;
    if (journal_awaits_spare(journal))
        return NULL;
    if (journal_lacks(journal, 0)) /* The copies must leave half of the last segment for acknowledgements. */
        live_bytes_max -= MIN(live_bytes_max, journal->current->end);
    else if (!journal_is_tight(journal) && journal->segment_count <= 2 * journal->live_bytes / segment_bytes +
                                                                         SLACK_SEGMENT_COUNT +
                                                                         KEPT_FREE_COUNT)
        return NULL;

    struct segment *sparsest = NULL;
    LIST_EACH (segment, &journal->segments, struct segment, entry) {
        if (segment->fd < 0 && segment->live_bytes > 0 && segment->live_bytes < live_bytes_max) {
            sparsest = segment;
            live_bytes_max = segment->live_bytes;
        }
    }
    return sparsest;
}
