/*
 * The life of a segment file.
 *
 *     spare --roll--> current --roll--> kept while a batch is wanted --> free --> the next spare, or removed
 *
 * The spare is allocated ahead, so an append never waits for room and a full disk is known early. A segment
 * is free once no batch in it is wanted, a later checkpoint exists, and both facts are durable. When no spare
 * can be had, the current segment grows past its size, and the store lets only acknowledgements through.
 */
#include "transport/journal/internal.h"

#include <errno.h>
#include <inttypes.h>

/* Rewriting a file's blocks syncs faster than filling new ones, so a few free segments are kept. */
enum { KEPT_FREE_COUNT = 2, SLACK_SEGMENT_COUNT = 4 };

/* A disk at its limit fills and empties with each segment, so it counts as full until it has room so long. */
#define RELIEF_NS (2 * SECOND_NS)
#define MEASURE_NS SECOND_NS

struct file_name segment_name(uint64_t number) {
    struct file_name name;
    (void)snprintf(name.text, sizeof name.text, SEGMENT_PREFIX "%010" PRIu64, number);
    return name;
}

struct segment *segment_create(struct journal *journal, uint64_t number) {
    struct segment *segment = runtime_allocate(journal->runtime, sizeof *segment);
    if (segment == NULL)
        return NULL;
    *segment =
        (struct segment){.number = number, .fd = -1, .unwritten = {.pool = &journal->runtime->buffers}};
    list_init(&segment->entry);
    list_init(&segment->extents);
    return segment;
}

void segment_destroy(struct journal *journal, struct segment *segment) {
    if (!list_is_empty(&segment->entry))
        journal->segment_count--;
    if (journal->adopter == segment)
        journal->adopter = NULL;
    list_remove(&segment->entry);
    io_close(journal->runtime->io, &segment->fd);
    gather_fini(&segment->unwritten);
    free(segment);
}

static bool is_vacant(const struct segment *segment) {
    return list_is_empty(&segment->extents) && segment->reader_count == 0;
}

static bool is_free(const struct journal *journal, const struct segment *segment) {
    return is_vacant(segment) && segment->number < journal->checkpoint.segment_number && segment->fd < 0 &&
           journal->durable >= MAX(segment->vacated_lsn, journal->checkpoint.lsn);
}

/*
 * Without syncs, a power loss can undo a file's rename and keep what was written under the new name. Those
 * records would pass for new ones if it got that name again. And under copy-on-write, old blocks are no room.
 */
static bool must_be_emptied(const struct journal *journal, const struct segment *segment) {
    return (segment->is_inherited && !journal_is_synced(journal)) || journal->space.copies_on_write;
}

static int open_spare_file(struct journal *journal, struct segment *spare, const char *name) {
    struct io *io = journal->runtime->io;
    LIST_EACH (segment, &journal->segments, struct segment, entry) {
        if (!is_free(journal, segment))
            continue;
        int result = io->system->rename(io, journal->directory, segment_name(segment->number).text, name);
        if (result < 0 && result != -ENOENT)
            return result;
        bool starts_empty = result == -ENOENT || must_be_emptied(journal, segment);
        spare->used = starts_empty ? 0 : segment->used;
        segment_destroy(journal, segment);
        return io->system->open(io, journal->directory, name, starts_empty);
    }
    return io->system->open(io, journal->directory, name, true);
}

static uint64_t allocation_bytes(const struct journal *journal) {
    return io_block_ceiling(journal->config.segment_bytes + journal->checkpoint.bytes);
}

static void note_refusal(struct journal *journal, int result, uint64_t segment_number) {
    struct io *io = journal->runtime->io;
    if (result != -ENOSPC && result != -EDQUOT)
        journal_fail(journal, result, "create", segment_number);
    journal->space.spare_retry_ns = io->system->now_ns(io) + SPACE_RETRY_NS;
}

/* A file that is reused may be larger already. */
static int allocate(struct journal *journal, struct segment *segment, uint64_t bytes) {
    struct io *io = journal->runtime->io;
    int result = io->system->allocate(io, segment->fd, bytes);
    int64_t size = io->system->size(io, segment->fd);
    segment->file_bytes = size >= 0 ? (uint64_t)size : bytes;
    return result;
}

int space_make_spare(struct journal *journal) {
    struct io *io = journal->runtime->io;
    struct segment *spare =
        segment_create(journal, journal->current != NULL ? journal->current->number + 1 : 1);
    if (spare == NULL)
        return -ENOMEM;
    struct file_name name = segment_name(spare->number);

    spare->fd = open_spare_file(journal, spare, name.text);
    int result = spare->fd < 0 ? spare->fd : allocate(journal, spare, allocation_bytes(journal));
    if (result >= 0) {
        journal->spare = spare;
        return 0;
    }
    if (spare->fd >= 0) /* If it stays, the next try reuses it. */
        (void)io->system->remove(io, journal->directory, name.text);
    note_refusal(journal, result, spare->number);
    segment_destroy(journal, spare);
    return result;
}

/* The batch will fill the spare, so there must be room for the next spare too. */
static int widen_spare(struct journal *journal, size_t bytes) {
    struct io *io = journal->runtime->io;
    uint64_t file_bytes = bytes + allocation_bytes(journal);
    uint64_t growth = file_bytes - MIN(file_bytes, journal->spare->file_bytes);
    int64_t free_bytes = io->system->free_bytes(io, journal->directory);
    if (free_bytes >= 0 && (uint64_t)free_bytes < growth + allocation_bytes(journal))
        return -ENOSPC;
    return allocate(journal, journal->spare, file_bytes);
}

/* A write that the disk refused would hold up the acknowledgements behind it, which are what frees space. */
bool journal_widen(struct journal *journal, size_t bytes) {
    if (journal_is_full(journal))
        return false;
    if (bytes <= journal->spare->widened_bytes)
        return true;

    int result = widen_spare(journal, bytes);
    if (result >= 0) {
        journal->spare->widened_bytes = bytes;
        return true;
    }
    note_refusal(journal, result, journal->spare->number);
    journal->space.widening_refused = true;
    runtime_wake(journal->runtime);
    return false;
}

static uint64_t disk_bytes(const struct journal *journal, const struct segment *segment) {
    return MAX(MAX(segment->file_bytes, journal->config.segment_bytes),
               MAX(segment->end, segment->live_bytes));
}

/* Two segments hold nothing: the spare, and the one that it leaves room for. */
static void measure(struct journal *journal, unsigned kept_count) {
    struct io *io = journal->runtime->io;
    int64_t free_bytes = io->system->free_bytes(io, journal->directory);
    uint64_t bytes = free_bytes >= 0 ? (uint64_t)free_bytes : INT64_MAX; /* Then only a refusal tells. */
    bool owes_spare = journal->spare != NULL && journal->spare->file_bytes == 0;
    bytes -= MIN(bytes, owes_spare ? allocation_bytes(journal) : 0);
    journal->space.headroom_count = bytes / allocation_bytes(journal) + kept_count;
    LIST_EACH (segment, &journal->segments, struct segment, entry)
        bytes += disk_bytes(journal, segment);
    bytes += journal->spare != NULL ? disk_bytes(journal, journal->spare) : 0;
    journal->space.capacity =
        MAX(bytes - MIN(bytes, 2 * allocation_bytes(journal)), journal->config.segment_bytes / 2);
    journal->space.capacity_max = MAX(journal->space.capacity_max, journal->space.capacity);
    journal->space.measured_ns = journal->runtime->now_ns;
}

void journal_watch_room(struct journal *journal) {
    struct io *io = journal->runtime->io;
    if (journal_is_in_memory(journal) || journal_is_tight(journal) ||
        io->system->now_ns(io) < journal->space.measured_ns + MEASURE_NS)
        return;
    journal->space.untidy = true;
    runtime_wake(journal->runtime);
}

/*
 * A filesystem that copies on write needs free blocks even to add to the last one, so on a full disk not even
 * acknowledgements could be written. The spare gives up its room for them, and stays as an empty file.
 */
static void empty_spare(struct journal *journal) {
    struct io *io = journal->runtime->io;
    struct segment *spare = journal->spare;
    int fd = io->system->open(io, journal->directory, segment_name(spare->number).text, true);
    if (fd < 0) /* The retry of the write brings us here again. */
        return;
    io_close(io, &fd);
    spare->file_bytes = spare->used = spare->widened_bytes = 0;
    journal->space.copies_on_write = true;
    journal->writer.is_refused = false;
}

static void tidy(struct journal *journal) {
    struct io *io = journal->runtime->io;
    unsigned free_count = 0;
    unsigned kept_count = 0;
    uint64_t replayed_vacant_count = 0;

    journal->space.untidy = false;
    LIST_EACH_SAFE (segment, &journal->segments, struct segment, entry) {
        if (segment == journal->current || !is_vacant(segment))
            continue;
        if (segment->number >= journal->checkpoint.segment_number) {
            replayed_vacant_count++;
        } else if (!is_free(journal, segment)) {
            journal->space.untidy = true;
        } else if (++free_count > (journal->writer.is_refused || journal->space.widening_refused ||
                                           journal->space.copies_on_write
                                       ? 0
                                       : KEPT_FREE_COUNT)) {
            int result = io->system->remove(io, journal->directory, segment_name(segment->number).text);
            if (result < 0 && result != -ENOENT)
                journal_fail(journal, result, "remove", segment->number);
            segment_destroy(journal, segment);
        } else {
            kept_count++;
        }
    }
    if (free_count > 0)
        journal->space.spare_retry_ns = 0;
    if (journal->writer.is_refused && !journal->writer.request.pending && journal->spare != NULL &&
        journal->spare->file_bytes > 0 &&
        journal->writer.goal.offset <=
            MAX(journal->writer.segment->file_bytes, journal->config.segment_bytes))
        empty_spare(journal);
    measure(journal, kept_count);

    /* A backlog that drains while nothing new comes would otherwise wait for a checkpoint for ever. */
    bool is_cheap = journal->checkpoint.bytes < journal->config.segment_bytes / 16;
    if (journal->spare != NULL &&
        (journal->recovery.damaged_number >= journal->checkpoint.segment_number ||
         (journal_is_tight(journal) ? replayed_vacant_count > 0
                                    : replayed_vacant_count > KEPT_FREE_COUNT && is_cheap)))
        append_roll(journal, true);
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
        RUNTIME_ALL_CLEAR(runtime, "the disk under %s has room again", journal->config.directory);
}

void space_step(struct journal *journal) {
    if (journal->space.untidy || journal_is_tight(journal))
        tidy(journal);
    if (journal->space.untidy || journal->live_bytes != journal->space.moved_live_bytes)
        journal->space.moved_ns = journal->runtime->now_ns;
    journal->space.moved_live_bytes = journal->live_bytes;
    if (journal_is_tight(journal)) /* Nothing tells us when another program frees space. */
        runtime_wake_at(journal->runtime, journal->runtime->now_ns + SPACE_RETRY_NS);
    report_fullness(journal);
    if ((journal->spare == NULL || journal->space.widening_refused) &&
        runtime_reached(journal->runtime, journal->space.spare_retry_ns)) {
        journal->space.widening_refused = false;
        if (journal->spare == NULL)
            space_make_spare(journal);
        runtime_wake(journal->runtime);
    }
}

static struct segment *find_segment(struct journal *journal, uint64_t number) {
    struct list *segments = &journal->segments;
    struct segment *segment =
        journal->adopter != NULL ? journal->adopter : LIST_LAST(segments, struct segment, entry);
    while (segment != NULL && segment->number > number)
        segment = LIST_PREVIOUS(segments, segment, struct segment, entry);
    while (segment != NULL && segment->number < number)
        segment = LIST_NEXT(segments, segment, struct segment, entry);
    return segment != NULL && segment->number == number ? segment : NULL;
}

void journal_adopt(struct journal *journal, struct extent *extent, struct journal_location location,
                   uint32_t size) {
    struct segment *segment = find_segment(journal, location.segment_number);
    *extent = (struct extent){.segment = segment,
                              .segment_number = location.segment_number,
                              .offset = (uint32_t)location.offset,
                              .size = size};
    if (segment == NULL)
        return;
    journal->adopter = segment;
    list_append(&segment->extents, &extent->entry);
    segment->live_bytes += size;
    journal->live_bytes += size;
}

void journal_release(struct journal *journal, struct extent *extent) {
    struct segment *segment = extent->segment;
    if (segment == NULL)
        return;
    extent->segment = NULL;
    list_remove(&extent->entry);
    segment->live_bytes -= extent->size;
    journal->live_bytes -= extent->size;
    segment->vacated_lsn = journal->appended;
    journal->space.untidy |= is_vacant(segment);
}

/* Opening for each read costs little beside the read, and keeps descriptors from growing with the backlog. */
int journal_begin_read(struct journal *journal, struct segment *segment) {
    struct io *io = journal->runtime->io;
    int fd = io->system->open(io, journal->directory, segment_name(segment->number).text, false);
    if (fd >= 0 && journal_is_synced(journal))
        io->system->bypass_cache(io, fd);
    segment->reader_count++;
    return fd;
}

void journal_end_read(struct journal *journal, struct segment *segment, int fd) {
    io_close(journal->runtime->io, &fd);
    segment->reader_count--;
    journal->space.untidy |= is_vacant(segment);
}

void journal_forsake(struct journal *journal, const struct segment *segment) {
    journal->recovery.damaged_number = MAX(journal->recovery.damaged_number, segment->number);
    journal->space.untidy = true;
}

struct segment *journal_find_sparse(const struct journal *journal) {
    uint64_t segment_bytes = journal->config.segment_bytes;
    uint64_t live_bytes_max = segment_bytes / 2;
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
