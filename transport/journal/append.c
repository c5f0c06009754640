/* Turns appends into records, and records into segments. Nothing here waits for the disk. */
#include "transport/journal/internal.h"

#define OPEN_OPERATION_BYTES_MAX (64 * KIB)

/* Checkpoints may cost this fraction of what is written. The rarer they are, the more a start replays. */
enum { CHECKPOINT_SHARE = 64 };

static bool record_is_open(const struct journal *journal) {
    return journal->open_batch != NULL || journal->open_operations.size > 0;
}

static void add_record(struct journal *journal, struct buffer *batch, const struct encoder *operations) {
    struct segment *segment = journal->current;
    struct record record = {.operations = encoder_slice(operations),
                            .synced = (uint32_t)segment->synced,
                            .has_spare = journal->writer.named > segment->number};
    if (batch != NULL)
        record.batch = buffer_slice(batch);
    struct record_header header = record_header_of(
        &record, &(struct record_place){journal->directory_id, segment->number, segment->end});

    gather_copy(&segment->unwritten, &header, sizeof header);
    if (batch != NULL)
        gather_refer(&segment->unwritten, batch);
    gather_copy(&segment->unwritten, operations->data, operations->size);
    if (operations->failed || segment->unwritten.failed)
        runtime_fail_no_memory(journal->runtime);

    segment->end += record_bytes(&record);
    segment->lsn = journal->appended;
    journal->unwritten_bytes += sizeof header + operations->size;
}

void append_close_record(struct journal *journal) {
    if (!record_is_open(journal))
        return;
    add_record(journal, journal->open_batch, &journal->open_operations);
    buffer_release(journal->open_batch);
    journal->open_batch = NULL;
    encoder_reset(&journal->open_operations);
}

void append_roll(struct journal *journal, bool with_checkpoint) {
    append_close_record(journal);
    struct segment_preamble preamble = {.directory_id = journal->directory_id,
                                        .store_id = journal->store_id,
                                        .previous_end = journal->current != NULL ? journal->current->end : 0};
    name_copy(preamble.node_id, journal->node_id);
    struct segment *segment = journal->current = journal->spare;
    journal->spare = NULL;
    list_append(&journal->segments, &segment->entry);
    journal->segment_count++;
    journal->space.untidy = true;
    journal->appended++;

    /* On a full disk every older segment must be free to go, and that takes a checkpoint. */
    bool is_last = space_make_spare(journal) < 0;
    uint64_t bytes_since = (segment->number - journal->checkpoint.segment_number) *
                           (journal->config.segment_bytes + journal->checkpoint.bytes);
    preamble.has_checkpoint =
        with_checkpoint || is_last || bytes_since >= CHECKPOINT_SHARE * journal->checkpoint.bytes;

    struct encoder operations = {0};
    preamble_encode(&operations, &preamble);
    if (preamble.has_checkpoint) {
        journal->owner.checkpoint(journal->owner.context, &operations);
        journal->checkpoint.segment_number = segment->number;
        journal->checkpoint.lsn = journal->appended;
    }
    add_record(journal, NULL, &operations);
    encoder_fini(&operations);
}

/* Without a spare, the current segment grows past its size instead. */
static void begin_record(struct journal *journal, size_t expected_bytes) {
    append_close_record(journal);
    uint64_t end = journal->current->end + sizeof(struct record_header) + expected_bytes;
    if (journal->spare != NULL && end > journal->config.segment_bytes + journal->checkpoint.bytes)
        append_roll(journal, false);
}

static void count_append(struct journal *journal) {
    journal->appended++;
    if (journal_is_in_memory(journal))
        journal->durable = journal->appended;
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
    add_record(journal, NULL, &journal->open_operations);
}

void journal_append(struct journal *journal, struct flowring_slice operation) {
    if (!journal_is_in_memory(journal)) {
        if (!record_is_open(journal) || journal->open_operations.size >= OPEN_OPERATION_BYTES_MAX)
            begin_record(journal, operation.size);
        encode_raw(&journal->open_operations, operation.data, operation.size);
        if (journal->open_operations.failed)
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
