/* Parcels, claims and state that take effect together, with one small operation, or never. */
#include "transport/store/internal.h"

struct transaction *transaction_named(struct store *store, uint64_t number) {
    struct transaction *transaction = find_transaction(store, number);
    if (transaction != NULL)
        return transaction;
    transaction = numbered_create(store, &store->transaction_index, number, sizeof *transaction);
    if (transaction == NULL)
        return NULL;
    list_init(&transaction->parcels);
    list_init(&transaction->states);
    list_append(&store->transactions, &transaction->entry);
    return transaction;
}

static void count_prepared(const struct transaction *transaction,
                           struct tally (*change)(struct tally, struct tally)) {
    if (transaction->commit_number != 0)
        LIST_EACH (parcel, &transaction->parcels, struct parcel, entry)
            parcel->shelf->queue->prepared = change(parcel->shelf->queue->prepared, parcel_tally(parcel));
}

void transaction_release_claims(struct transaction *transaction) {
    ARRAY_EACH (claim, &transaction->claims) {
        claim->parcel->seen_count = MAX(claim->parcel->seen_count, claim->first + claim->count);
        claim_count_return(*claim);
        claim_release(*claim);
    }
    transaction->claims.count = 0;
}

void transaction_drop(struct store *store, struct transaction *transaction) {
    transaction_release_claims(transaction);
    count_prepared(transaction, tally_minus);
    LIST_EACH_SAFE (parcel, &transaction->parcels, struct parcel, entry)
        parcel_destroy(store, parcel);
    LIST_EACH_SAFE (state, &transaction->states, struct state, entry)
        state_free(state);

    index_remove(&store->transaction_index, transaction, by_number);
    list_remove(&transaction->entry);
    ARRAY_FINI(&transaction->claims);
    free(transaction->source);
    free(transaction);
}

void transactions_drop_unprepared(struct store *store) {
    LIST_EACH_SAFE (transaction, &store->transactions, struct transaction, entry)
        if (transaction->commit_number == 0)
            transaction_drop(store, transaction);
}

bool apply_prepare(struct store *store, const struct operation *operation) {
    char source[NAME_SIZE];
    struct transaction *transaction = transaction_named(store, operation->prepare.transaction);
    if (transaction == NULL || transaction->commit_number != 0 || operation->prepare.commit_number == 0 ||
        !text_to_name(operation->texts[0], source, sizeof source))
        return false;
    if ((transaction->source = strdup(source)) == NULL) {
        runtime_fail_no_memory(store->runtime);
        return false;
    }
    transaction->commit_number = operation->prepare.commit_number;
    store->last_number = MAX(store->last_number, transaction->commit_number);
    count_prepared(transaction, tally_plus);

    /* Prepared transactions are listed in the order of their commits. */
    list_remove(&transaction->entry);
    list_append(&store->transactions, &transaction->entry);
    return true;
}

bool apply_commit(struct store *store, const struct operation *operation) {
    struct transaction *transaction = transaction_named(store, operation->commit.transaction);
    if (transaction == NULL)
        return false;
    if (operation->commit.received_shelf != 0) {
        struct shelf *shelf = find_shelf(store, operation->commit.received_shelf);
        if (shelf == NULL || shelf->key.kind != SHELF_RECEIVED)
            return false;
        shelf->last = operation->commit.sequence;
        shelf->lsn = store->journal.appended;
    }

    ARRAY_EACH (claim, &transaction->claims)
        claim_acknowledge(store, *claim);
    transaction->claims.count = 0;

    count_prepared(transaction, tally_minus);
    LIST_EACH_SAFE (parcel, &transaction->parcels, struct parcel, entry) {
        list_remove(&parcel->entry);
        parcel->shelf->pin_count--;
        parcel->marks |= (uint32_t)operation->commit.marks;
        shelf_add(store, parcel->shelf, parcel);
    }
    bool stored = true;
    LIST_EACH_SAFE (state, &transaction->states, struct state, entry)
        stored &= state_commit(store, state);
    transaction_drop(store, transaction);
    return stored;
}

bool apply_abort(struct store *store, const struct operation *operation) {
    struct transaction *transaction = find_transaction(store, operation->abort.transaction);
    if (transaction != NULL)
        transaction_drop(store, transaction);
    return transaction != NULL;
}

uint64_t store_prepare(struct store *store, uint64_t transaction, const char *source) {
    uint64_t commit_number = store_next_number(store);
    PERFORM(store, OPERATION_PREPARE, .prepare = {transaction, commit_number},
            .texts = {flowring_text(source)});
    return commit_number;
}

void store_commit(struct store *store, uint64_t transaction) {
    PERFORM(store, OPERATION_COMMIT, .commit = {transaction, 0, 0, 0});
}

static void count_queued(struct store *store, const struct transaction *transaction) {
    LIST_EACH (parcel, &transaction->parcels, struct parcel, entry)
        store->runtime->counters.flowfiles_queued +=
            parcel->shelf->key.kind == SHELF_QUEUED ? parcel->count : 0;
}

static void count_published(struct store *store, const struct transaction *transaction) {
    struct counters *counters = &store->runtime->counters;
    count_queued(store, transaction);
    ARRAY_EACH (claim, &transaction->claims) {
        counters->flowfiles_acked += claim->count;
        counters->bytes_acked += claim->parcel->bytes * claim->count / claim->parcel->count;
    }
    LIST_EACH (parcel, &transaction->parcels, struct parcel, entry) {
        counters->flowfiles_put += parcel->count;
        counters->bytes_put += parcel->bytes;
    }
}

void store_add_marks(struct store *store, uint64_t transaction, uint32_t marks) {
    struct transaction *found = marks != 0 ? find_transaction(store, transaction) : NULL;
    if (found != NULL)
        found->marks |= marks;
}

void store_note_only_transfers(struct store *store, uint64_t transaction) {
    struct transaction *found = find_transaction(store, transaction);
    if (found != NULL)
        found->only_transfers = true;
}

/* A prepared transaction keeps its claims across a restart, and so what it inherits from them. */
static uint32_t inherited_marks(const struct transaction *transaction) {
    uint32_t marks = transaction->marks;
    ARRAY_EACH (claim, &transaction->claims)
        marks |= transaction->only_transfers ? 0 : claim->parcel->marks;
    return marks & INHERITED_MARKS;
}

void store_publish(struct store *store, uint64_t transaction, uint32_t marks) {
    const struct transaction *found = find_transaction(store, transaction);
    if (found == NULL)
        return;
    count_published(store, found);
    PERFORM(store, OPERATION_COMMIT, .commit = {transaction, marks | inherited_marks(found), 0, 0});
}

void store_commit_received(struct store *store, uint64_t transaction, struct shelf *shelf,
                           uint64_t sequence) {
    ASSERT(sequence > shelf->last, "a receiver stores each number of a stream once");
    const struct transaction *found = find_transaction(store, transaction);
    if (found != NULL)
        count_queued(store, found);
    PERFORM(store, OPERATION_COMMIT, .commit = {transaction, 0, shelf->number, sequence});
}

void store_abort(struct store *store, uint64_t transaction) {
    if (find_transaction(store, transaction) != NULL)
        PERFORM(store, OPERATION_ABORT, .abort = {transaction});
}
