/* Turns appends into records, and records into segments. Nothing here waits, or reads a batch. */
#include "transport/journal/internal.h"

#define OPEN_OPERATION_BYTES_MAX (64 * KIB)

/* Checkpoints may cost this fraction of what is written. The rarer they are, the more a start replays. */
enum { CHECKPOINT_SHARE = 64 };

static bool record_is_open(const struct journal *journal) {
    return journal->open_batch != NULL || rope_size(&journal->open_operations) > 0;
}

void pending_records_destroy(struct list *records) {
    LIST_EACH_SAFE (pending, records, struct pending_record, entry) {
        buffer_release(pending->batch);
        rope_fini(&pending->operations);
        free(pending);
    }
    list_init(records);
}

/* Closes the open record, however little it holds. */
static void add_record(struct journal *journal) {
    struct segment *segment = journal->current;
    struct pending_record *pending = journal->open_operations.encoder.failed ? NULL : malloc(sizeof *pending);
    if (pending == NULL) {
        runtime_fail_no_memory(journal->runtime);
        buffer_release(journal->open_batch);
        rope_fini(&journal->open_operations);
    } else {
        *pending = (struct pending_record){.batch = journal->open_batch,
                                           .operations = journal->open_operations,
                                           .synced = (uint32_t)segment->synced,
                                           .has_spare = journal->writer.named > segment->number};
        size_t bytes = sizeof(struct record_header) + rope_size(&pending->operations);
        segment->end += bytes + (pending->batch != NULL ? pending->batch->size : 0);
        pending->mark = (struct journal_mark){segment->end, journal->appended};
        list_append(&segment->unstaged, &pending->entry);
        journal->unwritten_bytes += bytes;
    }
    journal->open_batch = NULL;
    journal->open_operations = (struct rope){0};
}

void append_close_record(struct journal *journal) {
    if (record_is_open(journal))
        add_record(journal);
}

static void count_append(struct journal *journal) {
    journal->appended++;
    if (!journal->appends_unawaited)
        journal->awaited = journal->appended;
    if (journal_is_in_memory(journal))
        journal_set_durable(journal, journal->appended);
}

static bool is_checkpoint_due(const struct journal *journal, uint64_t segment_number) {
    uint64_t bytes_since = (segment_number - journal->checkpoint.segment_number) *
                           (journal->config.segment_bytes + journal->checkpoint.bytes);
    return bytes_since >= CHECKPOINT_SHARE * journal->checkpoint.bytes;
}

bool journal_awaits_spare(const struct journal *journal) {
    if (journal_is_in_memory(journal) || journal->space.spare_refused)
        return false;
    if (journal->spare == NULL)
        return true;
    bool has_room_to_spare = !journal_is_tight(journal) && !journal->space.copies_on_write;
    return journal->second_spare == NULL && has_room_to_spare &&
           !is_checkpoint_due(journal, journal->spare->number);
}

void append_roll(struct journal *journal, bool with_checkpoint) {
    append_close_record(journal);
    struct segment_preamble preamble = {.directory_id = journal->directory_id,
                                        .store_id = journal->store_id,
                                        .previous_end = journal->current != NULL ? journal->current->end : 0};
    name_copy(preamble.node_id, journal->node_id);
    struct segment *segment = journal->current = journal->spare;
    list_append(&journal->segments, &segment->entry);
    journal->segment_count++;
    count_append(journal);

    preamble.has_checkpoint =
        with_checkpoint || journal->second_spare == NULL || is_checkpoint_due(journal, segment->number);
    preamble_encode(&journal->open_operations.encoder, &preamble);
    if (preamble.has_checkpoint) {
        journal->owner.checkpoint(journal->owner.context, &journal->open_operations);
        journal->checkpoint.safe_number = journal_replay_start(journal);
        journal->checkpoint.segment_number = segment->number;
        journal->checkpoint.lsn = journal->appended;
    }
    add_record(journal);
    space_note_roll(journal);
}

/* Without a spare, the current segment grows past its size instead. */
static void begin_record(struct journal *journal, size_t expected_bytes) {
    append_close_record(journal);
    uint64_t end = journal->current->end + sizeof(struct record_header) + expected_bytes;
    if (journal->spare != NULL && end > journal->config.segment_bytes + journal->checkpoint.bytes)
        append_roll(journal, false);
}

void journal_checkpoint(struct journal *journal) {
    if (journal_is_in_memory(journal))
        count_append(journal);
    else
        append_roll(journal, true);
}

void append_empty_record(struct journal *journal) {
    begin_record(journal, 0);
    count_append(journal);
    add_record(journal);
}

void journal_append(struct journal *journal, struct flowring_slice operation, struct buffer *rest) {
    if (!journal_is_in_memory(journal)) {
        if (!record_is_open(journal) || rope_size(&journal->open_operations) >= OPEN_OPERATION_BYTES_MAX)
            begin_record(journal, operation.size + (rest != NULL ? rest->size : 0));
        encode_raw(&journal->open_operations.encoder, operation.data, operation.size);
        if (rest != NULL)
            rope_refer(&journal->open_operations, rest);
        if (journal->open_operations.encoder.failed)
            runtime_fail_no_memory(journal->runtime);
    }
    count_append(journal);
}

struct journal_location journal_append_batch(struct journal *journal, struct buffer *batch) {
    struct journal_location location = {0, 0};
    if (!journal_is_in_memory(journal)) {
        begin_record(journal, batch->size);
        journal->open_batch = buffer_retain(batch);
        journal->unwritten_bytes += batch->size;
        location = (struct journal_location){journal->current->number,
                                             journal->current->end + sizeof(struct record_header)};
    }
    count_append(journal);
    return location;
}
