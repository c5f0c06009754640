/* A transaction's batches free no room before it ends, so one that fills the disk may have to give way. */
#include "transport/store/internal.h"

#define TOO_LARGE_NS SECOND_NS
#define RIVALRY_NS (2 * SECOND_NS) /* Longer, so that nobody gives way to one that is too large. */
#define BACKLOG_NS (10 * SECOND_NS)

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
    uint64_t stalled_ns = journal_still_ns(journal);
    if (!journal_is_full(journal) || stalled_ns < TOO_LARGE_NS)
        return FLOWRING_OK;

    uint64_t little = journal->config.segment_bytes / 2;
    uint64_t own = store_transaction_bytes(store, demand->transaction);
    struct tally open = open_transactions(store);
    uint64_t pinned = open.bytes + demand->claimed_bytes;
    if (pinned + demand->bytes < MAX(little, journal->live_bytes / 4) || (own == 0 && journal->spare == NULL))
        return FLOWRING_OK;
    uint64_t needed = own + demand->claimed_bytes;
    if (needed + demand->bytes >= little && journal->live_bytes < needed + little &&
        !journal_is_squeezed(journal))
        return FLOWRING_TOO_LARGE;

    bool may_be_relieved = journal->live_bytes >= pinned + little || journal_is_squeezed(journal);
    bool holds_its_share = own > 0 && 2 * own * open.count >= open.bytes;
    return holds_its_share && stalled_ns >= (may_be_relieved ? BACKLOG_NS : RIVALRY_NS) ? FLOWRING_SYSTEM
                                                                                        : FLOWRING_OK;
}

void store_note_too_large(struct store *store, uint64_t bytes) {
    store->too_large.bytes = MIN(bytes, store_parcel_bytes_max(store) + 1);
    store->too_large.capacity = store->journal.capacity;
}

uint64_t store_parcel_bytes_max(const struct store *store) {
    const struct journal *journal = &store->journal;
    if (journal_is_in_memory(journal))
        return UINT64_MAX;
    if (store->too_large.bytes > 0 &&
        journal->capacity < store->too_large.capacity + journal->config.segment_bytes / 2)
        return store->too_large.bytes - 1;
    return journal->capacity_max;
}
