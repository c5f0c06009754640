#include "transport/store/room.h"

#include "transport/store/internal.h"

#define TOO_LARGE_NS SECOND_NS
#define RIVALRY_NS (2 * SECOND_NS) /* Longer, so that nobody gives way to one that is too large. */
#define BACKLOG_NS (10 * SECOND_NS)

static uint64_t unwritten_bytes_max(const struct journal *journal) {
    return MIN(8 * MIB, journal->config.segment_bytes / 2);
}

/* A batch that cannot wait must still leave half of the last segment for acknowledgements. */
static bool fits_in_last_segment(const struct journal *journal, size_t bytes) {
    return journal_can_roll(journal) || (!journal->writer.is_refused &&
                                         journal->current->end + bytes <= journal->config.segment_bytes / 2);
}

/* Until the next spare has come, this segment may be the last, and most of it must stay free. */
static bool keeps_up(const struct journal *journal, size_t bytes) {
    return journal->unwritten_bytes < unwritten_bytes_max(journal) &&
           !(journal_awaits_spare(journal) &&
             journal->current->end + bytes > journal->config.segment_bytes / 4);
}

/* As with this disk, waiting would free nothing of a journal that is nearly empty. */
static bool mirror_is_tight(const struct journal *journal) {
    return journal->gate.is_tight && journal->live_bytes >= journal->config.segment_bytes / 2;
}

bool store_has_room(struct store *store, enum room_purpose purpose, size_t bytes) {
    struct journal *journal = &store->journal;
    bool can_track = store->parcel_index.count < PARCEL_COUNT_MAX;
    bool is_oversized = journal_is_oversized(journal, bytes);
    bool has_room = false;
    if (journal->gate.is_held)
        return false;

    switch (purpose) {
    case ROOM_FOR_SOURCE:
        has_room = can_track && !journal_is_tight(journal) && !mirror_is_tight(journal);
        break;
    case ROOM_FOR_PUT:
        has_room = can_track && !journal_is_full(journal);
        break;
    case ROOM_FOR_CREDIT:
        return can_track && !journal_is_full(journal) && !mirror_is_tight(journal);
    case ROOM_FOR_DELIVERY:
        has_room = !journal_is_full(journal);
        break;
    case ROOM_FOR_CONSUMER:
        has_room = can_track && !journal_is_at_its_end(journal);
        break;
    case ROOM_FOR_COPY:
        has_room = fits_in_last_segment(journal, bytes);
        break;
    case ROOM_FOR_COMMIT:
        return fits_in_last_segment(journal, bytes);
    }
    return has_room && keeps_up(journal, bytes) && (!is_oversized || journal_widen(journal, bytes));
}

bool store_disk_is_full(const struct store *store) {
    return journal_is_tight(&store->journal);
}

bool store_disk_is_behind(const struct store *store) {
    return store->journal.unwritten_bytes >= unwritten_bytes_max(&store->journal) / 8 * 7;
}

uint64_t store_room_bytes(const struct store *store) {
    const struct journal *journal = &store->journal;
    return journal_is_in_memory(journal)
               ? UINT64_MAX
               : journal->space.capacity - MIN(journal->space.capacity, journal->live_bytes);
}

/* ---- A transaction frees no room before it ends, so one that fills the disk may have to give way ---- */

/* Whether other files have taken much of the room that the journal once had. They may give that back. */
static bool is_squeezed(const struct journal *journal) {
    return journal->space.capacity < journal->space.capacity_max - journal->space.capacity_max / 4;
}

/* For how long no batch has come or gone, and no segment has been about to go. */
static uint64_t still_ns(const struct journal *journal) {
    bool is_moving = journal->space.untidy || journal->live_bytes != journal->space.moved_live_bytes;
    return is_moving ? 0 : journal->runtime->now_ns - journal->space.moved_ns;
}

uint64_t store_transaction_bytes(const struct store *store, uint64_t number) {
    const struct transaction *transaction = find_transaction(store, number);
    return transaction != NULL ? transaction->stored_bytes : 0;
}

static struct tally open_transactions(const struct store *store) {
    struct tally open = {0, 0};
    LIST_EACH (transaction, &store->transactions, struct transaction, entry)
        if (transaction->commit_number == 0)
            open = tally_plus(open, (struct tally){1, transaction->stored_bytes});
    return open;
}

enum flowring_status store_judge(const struct store *store, const struct demand *demand) {
    const struct journal *journal = &store->journal;
    uint64_t stalled_ns = still_ns(journal);
    if (!journal_is_full(journal) || stalled_ns < TOO_LARGE_NS)
        return FLOWRING_OK;

    uint64_t little = journal->config.segment_bytes / 2;
    uint64_t own = store_transaction_bytes(store, demand->transaction);
    struct tally open = open_transactions(store);
    uint64_t pinned = open.bytes + demand->claimed_bytes;
    if (pinned + demand->bytes < MAX(little, journal->live_bytes / 4) || (own == 0 && journal->spare == NULL))
        return FLOWRING_OK;
    uint64_t needed = own + demand->claimed_bytes;
    if (needed + demand->bytes >= little && journal->live_bytes < needed + little && !is_squeezed(journal))
        return FLOWRING_TOO_LARGE;

    bool may_be_relieved = journal->live_bytes >= pinned + little || is_squeezed(journal);
    bool holds_its_share = own > 0 && 2 * own * open.count >= open.bytes;
    return holds_its_share && stalled_ns >= (may_be_relieved ? BACKLOG_NS : RIVALRY_NS) ? FLOWRING_SYSTEM
                                                                                        : FLOWRING_OK;
}

void store_note_too_large(struct store *store, uint64_t bytes) {
    store->too_large.bytes = MIN(bytes, store_parcel_bytes_max(store) + 1);
    store->too_large.capacity = store->journal.space.capacity;
}

uint64_t store_parcel_bytes_max(const struct store *store) {
    const struct journal *journal = &store->journal;
    if (journal_is_in_memory(journal))
        return UINT64_MAX;
    if (store->too_large.bytes > 0 &&
        journal->space.capacity < store->too_large.capacity + journal->config.segment_bytes / 2)
        return store->too_large.bytes - 1;
    return journal->space.capacity_max;
}
