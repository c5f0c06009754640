/*
 * Replays what follows a gap in the journal. Wherever the lost operations could have gone either way, it
 * takes the way that may repeat flowfiles, and in the end it marks them all.
 *
 *     What may be lost          What is done
 *     an acknowledgement        the flowfiles stay
 *     a commit or an abort      the transaction's parcels count, but not its claims or its state
 *     an assignment, a number   what was assigned waits again, and streams start anew with a new store id
 *     a shelf, a parcel         each batch names its queue, and waits there
 *     a piece                   its flowfile is lost as a whole
 *     a later value of a key    the key is stale until it is set again
 */
#include "transport/base/checksum.h"
#include "transport/store/internal.h"

/*
 * Numbers given out here must differ from any that the rest of the journal holds, even if that came after an
 * earlier salvage. So each salvage has a range of its own, far up, which its newest segment chooses.
 */
static uint64_t range_start(const struct journal *journal) {
    const struct segment *newest = LIST_LAST(&journal->segments, struct segment, entry);
    return UINT64_C(1) << 60 | checksum(&newest->number, sizeof newest->number, 0) >> 4;
}

static struct store_queue *queue_of(struct store *store, struct flowring_slice text) {
    char name[NAME_SIZE];
    return text_to_name(text, name, sizeof name) && name_is_valid(name) ? store_queue(store, name) : NULL;
}

static struct shelf *unrouted_of(struct store *store, struct store_queue *queue) {
    return queue != NULL ? store_shelf(store, queue, &(struct shelf_key){.kind = SHELF_WAITING}) : NULL;
}

static void move(struct store *store, struct parcel *parcel, struct shelf *shelf) {
    if (shelf == NULL)
        return;
    shelf_remove(parcel);
    parcel->sequence = 0;
    shelf_add(store, shelf, parcel);
}

static void recall_assigned(struct store *store) {
    EACH_SHELF (shelf, store)
        if (shelf->key.kind == SHELF_ASSIGNED)
            LIST_EACH_SAFE (parcel, &shelf->parcels, struct parcel, entry)
                move(store, parcel, unrouted_of(store, shelf->queue));
}

static void allow_for_gap(struct store *store) {
    if (store->salvage.gap_count == store->journal.recovery.gap_count)
        return;
    if (store->salvage.gap_count == 0)
        store->salvage.last_number = range_start(&store->journal);
    store->salvage.gap_count = store->journal.recovery.gap_count;
    store->closed = false;

    LIST_EACH (transaction, &store->transactions, struct transaction, entry) {
        transaction->spans_gap = true;
        transaction_release_claims(transaction);
    }
    LIST_EACH (state, &store->states, struct state, entry)
        state->is_stale = true;
    recall_assigned(store);
}

static void rescue(struct store *store, struct transaction *transaction) {
    transaction_release_claims(transaction);
    LIST_EACH_SAFE (state, &transaction->states, struct state, entry)
        state_free(state);
    list_init(&transaction->states);
    store_commit(store, transaction->number);
}

static void rescue_undecided(struct store *store, bool also_prepared) {
    LIST_EACH_SAFE (transaction, &store->transactions, struct transaction, entry)
        if (transaction->commit_number != 0 ? also_prepared : transaction->spans_gap)
            rescue(store, transaction);
}

/* Only a committed parcel is claimed or moved, so its commit must have been in a gap. */
static void infer_commit(struct store *store, uint64_t parcel_number) {
    const struct parcel *parcel = find_parcel(store, parcel_number);
    if (parcel != NULL && !parcel->committed)
        rescue(store, parcel->transaction);
}

static void adopt(struct store *store, const struct operation *piece) {
    uint64_t number = piece->piece.parcel;
    const struct shelf *shelf = unrouted_of(store, queue_of(store, piece->texts[0]));
    bool knows_transaction = number == store->salvage.homeless_parcel;
    uint64_t transaction = knows_transaction ? store->salvage.homeless_transaction : store_next_number(store);
    if (shelf != NULL &&
        PERFORM(store, OPERATION_PARCEL, .parcel = {number, transaction, shelf->number, 0, 0}))
        find_transaction(store, transaction)->spans_gap |= !knows_transaction;
}

static void salvage_piece(struct store *store, const struct operation *operation) {
    if (find_parcel(store, operation->piece.parcel) == NULL)
        adopt(store, operation);
    struct parcel *parcel = find_parcel(store, operation->piece.parcel);
    if (parcel == NULL || operation_apply(store, operation))
        return;
    if (parcel->piece_count == 0 && !parcel->committed)
        parcel->count = 1; /* This is a large flowfile that lacks its start. */
    loss_condemn(store, parcel, NULL);
}

/* If its new shelf is unknown, it must still leave the old one, whose acknowledgements no longer cover it. */
static void salvage_place(struct store *store, const struct operation *operation) {
    infer_commit(store, operation->place.parcel);
    struct parcel *parcel = find_parcel(store, operation->place.parcel);
    if (!operation_apply(store, operation) && parcel != NULL && parcel->committed)
        move(store, parcel, unrouted_of(store, parcel->shelf->queue));
}

/* The numbers of its parcels are unknown, but whatever the peer has not acknowledged was assigned last. */
static void salvage_sequence(struct store *store, const struct operation *operation) {
    struct shelf *shelf = find_shelf(store, operation->sequence.shelf);
    uint64_t unsettled_count = operation->sequence.last - operation->sequence.settled;
    while (shelf != NULL && shelf->key.kind == SHELF_ASSIGNED && shelf->parcel_count > unsettled_count &&
           shelf_first(shelf)->held_count == 0)
        parcel_destroy(store, shelf_first(shelf));
}

/* An operation that makes no sense refers to something that was lost, and is passed over. */
bool salvage_apply(struct store *store, const struct operation *operation) {
    struct operation amended = *operation;
    allow_for_gap(store);
    switch (operation->kind) {
    case OPERATION_PIECE:
    case OPERATION_AMENDED_PIECE:
        salvage_piece(store, operation);
        return store->runtime->failure == FLOWRING_OK;
    case OPERATION_SEQUENCE:
        salvage_sequence(store, operation);
        return true;
    case OPERATION_SHELF:
        if (operation->shelf.kind != SHELF_QUEUED && queue_of(store, operation->texts[0]) == NULL)
            return store->runtime->failure == FLOWRING_OK;
        break;
    case OPERATION_PARCEL:
        store->salvage.homeless_parcel = operation->parcel.parcel;
        store->salvage.homeless_transaction = operation->parcel.transaction;
        break;
    case OPERATION_PLACE:
        salvage_place(store, operation);
        return store->runtime->failure == FLOWRING_OK;
    case OPERATION_CLAIM:
        infer_commit(store, operation->claim.parcel);
        break;
    case OPERATION_COMMIT:
        amended.commit.received_shelf = 0;
        break;
    case OPERATION_OPENED:
        rescue_undecided(store, false);
        break;
    default:
        break;
    }
    (void)operation_apply(store, &amended);
    return store->runtime->failure == FLOWRING_OK;
}

/* No receipt names the new store, so nothing could ever decide what it had prepared. */
void salvage_finish(struct store *store) {
    allow_for_gap(store);
    rescue_undecided(store, true);
    transactions_drop_unprepared(store);
    recall_assigned(store);
    store->last_number = MAX(store->last_number, store->salvage.last_number);
    store->salvage.last_number = 0;
    LIST_EACH_SAFE (state, &store->states, struct state, entry)
        if (state->key.text[0] == STATE_RECEIPT)
            state_destroy(store, state);

    EACH_SHELF (shelf, store) {
        shelf->last = shelf->settled = 0;
        LIST_EACH_SAFE (parcel, &shelf->parcels, struct parcel, entry) {
            parcel->marks |= FLOWRING_POSSIBLE_DUPLICATE | FLOWRING_POSSIBLY_SEEN;
            if (parcel->acked_count > 0 && shelf != shelf->queue->queued)
                move(store, parcel, shelf->queue->queued);
        }
    }
}
