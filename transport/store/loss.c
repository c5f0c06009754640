/* Parcels whose bytes are damaged or gone. A large flowfile that lacks one piece is lost as a whole. */
#include "transport/store/internal.h"

/* `damage` may be NULL, where a gap in the journal explains it. */
void loss_condemn(struct store *store, struct parcel *parcel, struct damage *damage) {
    if (parcel->is_damaged)
        return;
    parcel->is_damaged = true;
    if (!ARRAY_APPEND(&store->condemned, parcel->number))
        runtime_fail_no_memory(store->runtime);
    if (damage == NULL)
        return;
    const char *name = parcel->shelf->queue->name;
    damage->queue_name = damage->lost_count == 0 || damage->queue_name == name ? name : NULL;
    damage->lost_count += parcel_tally(parcel).count;
}

void loss_report(struct store *store, const struct damage *damage) {
    struct flowring_error sentence;
    damage_describe(damage, store->journal.config.directory, &sentence);
    RUNTIME_ALARM(store->runtime, "%s", sentence.message);
    store->runtime->counters.journal_damage_found++;
}

static void count_lost(struct store *store, const struct parcel *parcel) {
    parcel->shelf->queue->lost_count += parcel_tally(parcel).count;
    store->runtime->counters.flowfiles_lost += parcel_tally(parcel).count;
}

/* ---- While the node runs ---- */

static bool is_unclaimed(const struct parcel *parcel) {
    return parcel->committed && parcel->held_count == parcel->acked_count;
}

static bool is_being_sent(const struct parcel *parcel) {
    return parcel->shelf->key.kind == SHELF_ASSIGNED && parcel->shelf->user != NULL;
}

bool apply_discard(struct store *store, const struct operation *operation) {
    struct parcel *parcel = find_parcel(store, operation->discard.parcel);
    if (parcel == NULL || !is_unclaimed(parcel))
        return false;
    parcel->shelf->lsn = store->journal.appended;
    parcel_destroy(store, parcel);
    return true;
}

/*
 * A damaged parcel goes only once it is idle. A consumer may finish it from memory, or a peer acknowledge it.
 */
void loss_step(struct store *store) {
    size_t left_count = 0;
    ARRAY_EACH (number, &store->condemned) {
        struct parcel *parcel = find_parcel(store, *number);
        if (parcel != NULL && is_unclaimed(parcel) && !is_being_sent(parcel)) {
            count_lost(store, parcel);
            PERFORM(store, OPERATION_DISCARD, .discard = {parcel->number});
            runtime_wake(store->runtime);
        } else if (parcel != NULL) {
            store->condemned.items[left_count++] = *number;
        }
    }
    store->condemned.count = left_count;
}

/* ---- Once the journal has been read ---- */

struct reckoning {
    struct store *store;
    enum store_scrutiny scrutiny;
    struct flowring_error *error;
};

/* Where replay found a piece's bytes to be bad, if it did. */
static struct damage *damage_under(const struct store *store, const struct extent *extent) {
    ARRAY_EACH (found, &store->journal.recovery.damage) {
        bool covers = found->kind == DAMAGE_BATCH && found->offset == extent->offset;
        if (found->segment_number == extent->segment_number && (covers || found->kind == DAMAGE_MISSING))
            return found;
    }
    return NULL;
}

static enum flowring_status examine(struct reckoning *reckoning, struct piece *piece) {
    struct store *store = reckoning->store;
    struct parcel *parcel = piece->parcel;
    const struct extent *extent = &piece->extent;
    struct damage *damage = damage_under(store, extent);
    if (damage == NULL && extent->segment == NULL)
        damage = journal_note_damage(
            &store->journal, &(struct damage){DAMAGE_MISSING, .segment_number = extent->segment_number});

    /* A gap may have taken the last pieces of a large flowfile, and only the batches say which is last. */
    bool may_be_cut_short = store->journal.recovery.gap_count > 0 && parcel->content_bytes > 0 &&
                            piece->index + 1 == parcel->piece_count;
    if (damage == NULL && extent->segment != NULL &&
        (may_be_cut_short || reckoning->scrutiny == SCRUTINY_EVERY_BATCH)) {
        struct buffer *batch;
        enum flowring_status status = store_read_piece(store, piece, &batch, reckoning->error);
        bool continues = status == FLOWRING_OK && batch_header(batch).flags & BATCH_CONTINUES;
        struct damage bad_batch = damage_to_batch(extent);
        buffer_release(batch);
        if (status == FLOWRING_DAMAGED)
            damage = journal_note_damage(&store->journal, &bad_batch);
        else if (status != FLOWRING_OK)
            return status;
        else if (may_be_cut_short && continues)
            loss_condemn(store, parcel, NULL);
    }
    if (damage != NULL)
        loss_condemn(store, parcel, damage);
    return runtime_check(store->runtime, reckoning->error);
}

/* Only prepared transactions are left by now. */
static void take_from_transactions(struct store *store, struct parcel *parcel) {
    if (!parcel->committed)
        parcel->shelf->queue->prepared = tally_minus(parcel->shelf->queue->prepared, parcel_tally(parcel));
    LIST_EACH (transaction, &store->transactions, struct transaction, entry) {
        size_t left_count = 0;
        ARRAY_EACH (claim, &transaction->claims)
            if (claim->parcel != parcel)
                transaction->claims.items[left_count++] = *claim;
        transaction->claims.count = left_count;
    }
}

static enum flowring_status sift(struct reckoning *reckoning, const struct list *parcels) {
    struct store *store = reckoning->store;
    LIST_EACH_SAFE (parcel, parcels, struct parcel, entry) {
        for (uint32_t i = 0; i < parcel->piece_count; i++) {
            enum flowring_status status = examine(reckoning, parcel->pieces[i]);
            if (status != FLOWRING_OK)
                return status;
        }
        if (parcel->is_damaged || parcel->piece_count == 0) {
            count_lost(store, parcel);
            take_from_transactions(store, parcel);
            parcel_destroy(store, parcel);
        }
    }
    return FLOWRING_OK;
}

/* Replay passes over batches that are bad or gone, since a later operation usually drops or moves them. */
enum flowring_status loss_reckon(struct store *store, enum store_scrutiny scrutiny,
                                 struct flowring_error *error) {
    struct reckoning reckoning = {.store = store, .scrutiny = scrutiny, .error = error};
    enum flowring_status status = runtime_check(store->runtime, error);
    EACH_SHELF (shelf, store)
        if (status == FLOWRING_OK)
            status = sift(&reckoning, &shelf->parcels);
    LIST_EACH (transaction, &store->transactions, struct transaction, entry)
        if (status == FLOWRING_OK)
            status = sift(&reckoning, &transaction->parcels);
    return status;
}
