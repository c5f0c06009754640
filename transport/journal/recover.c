/*
 * Reads a data directory back into the journal's owner, and changes nothing. resume.c acts on the verdicts.
 *
 *     What is found                                                    Verdict
 *     no segments and no watermark                                     a new store, with a new id
 *     a bad record in the last segment, not known to have been synced  a torn tail: it ends there
 *     last segments without a first record, likewise                   spares
 *     a bad identity file                                              damage: any segment restores it
 *     a synced record with one wrong byte                              damage: its locators restore it
 *     a synced record with a bad batch                                 damage: its operations still count
 *     any other bad record that was synced                             a gap, up to the next good one
 *     a segment shorter than the next one says, or missing             a gap
 *     a spare that comes after a missing segment                       a gap
 *     an end before the watermark                                      a gap
 *     a last segment that is shorter than it was made, amid records    a gap
 *     no checkpoint                                                    a gap, then all that there is
 */
#include "transport/batch/batch.h"
#include "transport/journal/internal.h"

#include <errno.h>
#include <inttypes.h>

#define END_UNKNOWN UINT64_MAX

struct recovery {
    struct journal *journal;
    struct flowring_error *error;
    struct segment_numbers numbers;
    struct encoder bytes; /* Of the segment in hand. */
    bool had_spare;       /* As the last record that was replayed says. */
};

static struct record_place place_in(const struct recovery *recovery, const struct segment *segment,
                                    uint64_t offset) {
    return (struct record_place){recovery->journal->directory_id, segment->number, offset};
}

static struct segment *next_of(const struct recovery *recovery, const struct segment *segment) {
    return LIST_NEXT(&recovery->journal->segments, segment, struct segment, entry);
}

static enum flowring_status list_segments(struct recovery *recovery) {
    struct journal *journal = recovery->journal;
    struct io *io = journal->runtime->io;
    int result = file_list_segments(io, journal->directory, &recovery->numbers);
    if (result == -ENOMEM)
        return FAIL_NO_MEMORY(recovery->error);
    if (result < 0)
        return FAIL_SYSTEM(recovery->error, -result, "cannot list %s", journal->config.directory);

    const uint64_t *numbers = recovery->numbers.items;
    size_t count = recovery->numbers.count;
    for (size_t i = 0; i < count; i++) {
        struct file_name name = segment_name(numbers[i]);
        if ((result = io->system->await_writes(io, journal->directory, name.text)) < 0)
            return file_refused(journal, result, name.text, recovery->error);
        struct segment *segment = segment_create(journal, numbers[i]);
        if (segment == NULL)
            return FAIL_NO_MEMORY(recovery->error);
        segment->end = END_UNKNOWN;
        segment->is_inherited = true;
        list_append(&journal->segments, &segment->entry);
        journal->segment_count++;
    }
    return FLOWRING_OK;
}

static enum flowring_status read_segment(struct recovery *recovery, const struct segment *segment,
                                         uint64_t size_max) {
    struct file_name name = segment_name(segment->number);
    int result = file_read_part(recovery->journal->runtime->io, recovery->journal->directory, name.text, 0,
                                size_max, &recovery->bytes);
    return result < 0 ? file_refused(recovery->journal, result, name.text, recovery->error) : FLOWRING_OK;
}

static enum flowring_status read_first_record(struct recovery *recovery, const struct segment *segment) {
    struct record_header header;
    enum flowring_status status = read_segment(recovery, segment, sizeof header);
    if (status != FLOWRING_OK || recovery->bytes.size < sizeof header)
        return status;
    memcpy(&header, recovery->bytes.data, sizeof header);
    return read_segment(recovery, segment, sizeof header + header.operation_bytes);
}

static bool parse_preamble(struct recovery *recovery, const struct record_place *place,
                           struct segment_preamble *preamble) {
    struct record record;
    if (!record_parse(encoder_slice(&recovery->bytes), place, &record))
        return false;
    struct decoder operations = decoder_of(record.operations);
    *preamble = preamble_decode(&operations);
    return !operations.failed;
}

/* ---- Whose it is ---- */

static enum flowring_status identify_by_segments(struct recovery *recovery, uint64_t file_size) {
    struct journal *journal = recovery->journal;
    LIST_EACH (segment, &journal->segments, struct segment, entry) {
        enum flowring_status status = read_first_record(recovery, segment);
        if (status != FLOWRING_OK)
            return status;
        struct decoder unchecked = decoder_of(encoder_slice(&recovery->bytes));
        decode_raw(&unchecked, sizeof(struct record_header));
        struct segment_preamble preamble = preamble_decode(&unchecked);
        if (parse_preamble(recovery, &(struct record_place){preamble.directory_id, segment->number, 0},
                           &preamble)) {
            journal_note_damage(journal, &(struct damage){DAMAGE_IDENTITY, .size = file_size});
            return identity_adopt(journal, preamble.directory_id, preamble.node_id, recovery->error);
        }
    }
    return FAIL(recovery->error, FLOWRING_DAMAGED,
                "%s/" IDENTITY_NAME " is missing or is not a flowring store's, and no segment says what it "
                "held; choose another data-dir, or restore that file",
                journal->config.directory);
}

/* ---- Where to begin and end ---- */

/* How much of the segment in hand was durable, by the watermark or by the records from `offset` on. */
static uint64_t synced_end(const struct recovery *recovery, const struct segment *segment, uint64_t offset) {
    const struct watermark_file *watermark = &recovery->journal->watermark.level;
    struct record_place place = place_in(recovery, segment, offset);
    uint64_t end = segment->number == watermark->segment_number ? watermark->offset : 0;
    if (recovery->journal->recovery.is_mirror)
        return end;
    for (struct record record; record_search(encoder_slice(&recovery->bytes), &place, &record);
         place.offset += record_bytes(&record))
        end = MAX(end, record.synced);
    return end;
}

/*
 * Finds `current`, the newest segment that was begun, and the one to replay from. Sets the `end` of those
 * between, where the next one tells it.
 */
static enum flowring_status survey(struct recovery *recovery, struct segment **first) {
    struct journal *journal = recovery->journal;
    struct segment *segment = LIST_LAST(&journal->segments, struct segment, entry);
    for (struct segment *previous; segment != NULL; segment = previous) {
        struct record_place start = place_in(recovery, segment, 0);
        struct segment_preamble preamble;
        previous = LIST_PREVIOUS(&journal->segments, segment, struct segment, entry);

        enum flowring_status status = read_first_record(recovery, segment);
        if (status == FLOWRING_OK && !parse_preamble(recovery, &start, &preamble)) {
            if ((status = read_segment(recovery, segment, UINT32_MAX)) != FLOWRING_OK)
                return status;
            if (journal->current == NULL && synced_end(recovery, segment, 0) == 0)
                continue;
            record_mend(&recovery->bytes, &start);
        }
        if (status != FLOWRING_OK)
            return status;

        *first = segment;
        if (journal->current == NULL)
            journal->current = segment;
        if (!parse_preamble(recovery, &start, &preamble))
            continue;
        if (preamble.has_checkpoint) {
            journal->checkpoint.segment_number = segment->number;
            return FLOWRING_OK;
        }
        if (previous != NULL && previous->number == segment->number - 1)
            previous->end = MIN(preamble.previous_end, UINT32_MAX);
    }
    return FLOWRING_OK;
}

/* ---- Replaying ---- */

static void note_missing(struct recovery *recovery, uint64_t number) {
    journal_note_damage(recovery->journal, &(struct damage){DAMAGE_MISSING, number, .lost_operations = true});
}

static enum flowring_status replay_record(struct recovery *recovery, const struct record_place *place,
                                          const struct record *record) {
    struct journal *journal = recovery->journal;
    struct decoder operations = decoder_of(record->operations);
    if (place->offset == 0)
        journal->store_id = preamble_decode(&operations).store_id;
    recovery->had_spare = record->has_spare;
    if (journal->owner.replay(journal->owner.context,
                              (struct flowring_slice){operations.at, operations.left}))
        return FLOWRING_OK;
    if (journal->runtime->failure != FLOWRING_OK)
        return FAIL_NO_MEMORY(recovery->error);
    return FAIL(recovery->error, FLOWRING_DAMAGED,
                "%s/%s contradicts itself at byte %" PRIu64 ", although its checksums hold; nothing was "
                "changed. Restore the directory from a backup, or move it aside to start empty",
                journal->config.directory, segment_name(place->segment_number).text, place->offset);
}

/* Mends the bad record at `place`, or moves past it. Returns false if no good one follows. */
static bool get_past(struct recovery *recovery, struct record_place *place, uint64_t end) {
    struct damage damage = {DAMAGE_BYTE, place->segment_number, .size = 1};
    struct record record;
    const uint8_t *mended = record_mend(&recovery->bytes, place);
    if (mended != NULL) {
        damage.offset = (uint64_t)(mended - recovery->bytes.data);
        damage.right_value = *mended;
        return journal_note_damage(recovery->journal, &damage) != NULL;
    }

    uint64_t start = place->offset;
    bool has_more = record_search(encoder_slice(&recovery->bytes), place, &record);
    if (!has_more && end == END_UNKNOWN && start > 0) /* The segment after it accounts for the gap. */
        return false;
    uint64_t stop = has_more ? place->offset : end != END_UNKNOWN ? end : recovery->bytes.size;
    damage = (struct damage){stop > recovery->bytes.size ? DAMAGE_END : DAMAGE_RECORDS, place->segment_number,
                             start, stop - start, .lost_operations = true};
    return journal_note_damage(recovery->journal, &damage) != NULL && has_more;
}

/*
 * How large a segment was allocated. Without a watermark the spare tells, though it may be somewhat larger.
 */
static enum flowring_status find_least_bytes(struct recovery *recovery, const struct segment *segment,
                                             uint64_t *least_bytes) {
    struct journal *journal = recovery->journal;
    struct io *io = journal->runtime->io;
    const struct segment *spare = next_of(recovery, segment);
    *least_bytes = journal->watermark.level.least_bytes;
    if (!journal->watermark.is_missing || spare == NULL)
        return FLOWRING_OK;

    struct file_name name = segment_name(spare->number);
    int fd = io->system->open(io, journal->directory, name.text, false);
    int64_t size = fd < 0 ? fd : io->system->size(io, fd);
    io_close(io, &fd);
    *least_bytes = (uint64_t)size / 4 * 3;
    return size < 0 ? file_refused(journal, (int)size, name.text, recovery->error) : FLOWRING_OK;
}

/* A crash tears records, but leaves a file as long as it was allocated. */
static enum flowring_status examine_tear(struct recovery *recovery, const struct segment *segment,
                                         uint64_t offset) {
    struct flowring_slice bytes = encoder_slice(&recovery->bytes);
    uint64_t least_bytes;
    if (!record_is_cut_off(bytes, offset))
        return FLOWRING_OK;
    enum flowring_status status = find_least_bytes(recovery, segment, &least_bytes);
    if (status == FLOWRING_OK && bytes.size < least_bytes)
        journal_note_damage(recovery->journal,
                            &(struct damage){DAMAGE_END, segment->number, offset, bytes.size - offset,
                                             .lost_operations = true});
    return status;
}

/* A segment is written only once the one before is synced, so only the last can be torn. */
static enum flowring_status replay_segment(struct recovery *recovery, struct segment *segment) {
    struct record_place place = place_in(recovery, segment, 0);
    enum flowring_status status = read_segment(recovery, segment, UINT32_MAX);
    bool may_be_torn = segment == recovery->journal->current;
    uint64_t end = segment->end;

    while (status == FLOWRING_OK && (may_be_torn || place.offset < end)) {
        struct record record;
        bool is_sound = record_parse(encoder_slice(&recovery->bytes), &place, &record);
        bool has_bad_batch = is_sound && record.batch.size > 0 && !batch_is_intact(record.batch);
        if (may_be_torn && (!is_sound || has_bad_batch)) {
            if (end == END_UNKNOWN)
                end = synced_end(recovery, segment, place.offset);
            if (place.offset >= end) {
                status = examine_tear(recovery, segment, place.offset);
                break;
            }
        }
        if (!is_sound && !get_past(recovery, &place, end))
            break;
        if (has_bad_batch)
            journal_note_damage(recovery->journal,
                                &(struct damage){DAMAGE_BATCH, segment->number,
                                                 place.offset + sizeof(struct record_header),
                                                 .size = record.batch.size});
        if (is_sound) {
            status = replay_record(recovery, &place, &record);
            place.offset += record_bytes(&record);
            segment->synced = record.synced;
        }
    }
    segment->end = segment->written = place.offset;
    return status;
}

static enum flowring_status replay(struct recovery *recovery, struct segment *segment) {
    struct journal *journal = recovery->journal;
    if (journal->checkpoint.segment_number == 0 && segment->number > 1)
        note_missing(recovery, segment->number - 1);
    for (;;) {
        enum flowring_status status = replay_segment(recovery, segment);
        struct segment *next = next_of(recovery, segment);
        if (status != FLOWRING_OK)
            return status;
        /* Of two spares whose names were never synced, a power loss may keep only the second. */
        if (next != NULL && next->number > segment->number + 1 &&
            (segment != journal->current || recovery->had_spare))
            note_missing(recovery, next->number - 1);
        if (segment == journal->current || next == NULL)
            return FLOWRING_OK;
        segment = next;
    }
}

static bool is_noted_missing(const struct journal *journal, uint64_t number) {
    size_t count = journal->recovery.damage.count;
    const struct damage *found = journal->recovery.damage.items;
    return count > 0 && found[count - 1].kind == DAMAGE_MISSING && found[count - 1].segment_number >= number;
}

/* A segment without a file stands in for a lost last one, so that its number is not given out again. */
static enum flowring_status reach_watermark(struct recovery *recovery) {
    struct journal *journal = recovery->journal;
    uint64_t number = journal->watermark.level.segment_number;
    const struct segment *newest = LIST_LAST(&journal->segments, struct segment, entry);
    if (number > (journal->current != NULL ? journal->current->number : 0) &&
        !is_noted_missing(journal, number))
        note_missing(recovery, number);
    if (number <= (newest != NULL ? newest->number : 0))
        return FLOWRING_OK;

    struct segment *lost = segment_create(journal, number);
    if (lost == NULL)
        return FAIL_NO_MEMORY(recovery->error);
    list_append(&journal->segments, &lost->entry);
    journal->segment_count++;
    return FLOWRING_OK;
}

static enum flowring_status notice_mirror(struct recovery *recovery) {
    struct journal *journal = recovery->journal;
    journal->recovery.is_mirror = file_exists(journal->runtime->io, journal->directory, WHOLE_MIRROR_NAME);
    if (file_exists(journal->runtime->io, journal->directory, PARTIAL_MIRROR_NAME))
        return FAIL(recovery->error, FLOWRING_DAMAGED,
                    "%s is a mirror that was still being filled, so it is not a whole journal; use its "
                    "owner's data directory",
                    journal->config.directory);
    if (journal->config.must_exist && journal->segment_count == 0)
        return FAIL(recovery->error, FLOWRING_DAMAGED, "%s holds no journal", journal->config.directory);
    return FLOWRING_OK;
}

static enum flowring_status read_back(struct recovery *recovery) {
    struct journal *journal = recovery->journal;
    struct segment *first = NULL;
    uint64_t identity_size;
    bool is_identified;

    enum flowring_status status = identity_load(journal, &is_identified, &identity_size, recovery->error);
    if (status == FLOWRING_OK)
        status = list_segments(recovery);
    if (status == FLOWRING_OK)
        status = notice_mirror(recovery);
    if (status == FLOWRING_OK && !is_identified && (identity_size > 0 || journal->segment_count > 0))
        status = identify_by_segments(recovery, identity_size);
    if (status == FLOWRING_OK)
        status = watermark_load(journal, recovery->error);
    if (status == FLOWRING_OK)
        status = survey(recovery, &first);
    if (status == FLOWRING_OK && first != NULL)
        status = replay(recovery, first);
    if (status != FLOWRING_OK)
        return status;

    /* Only a crash during the very first start leaves nothing but spares. */
    const struct segment *oldest = LIST_FIRST(&journal->segments, struct segment, entry);
    if (first == NULL && oldest != NULL && oldest->number > 1)
        note_missing(recovery, oldest->number - 1);
    return reach_watermark(recovery);
}

enum flowring_status recover(struct journal *journal, struct flowring_error *error) {
    struct recovery recovery = {.journal = journal, .error = error};
    enum flowring_status status = read_back(&recovery);
    ARRAY_FINI(&recovery.numbers);
    journal->recovery.replayed = recovery.bytes;
    LIST_EACH (segment, &journal->segments, struct segment, entry)
        segment->end = segment->written;
    return status == FLOWRING_OK ? runtime_check(journal->runtime, error) : status;
}
