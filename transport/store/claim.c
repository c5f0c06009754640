/* Which flowfiles of a parcel consumers hold. Only an acknowledgement is journaled, never a take. */
#include "transport/store/internal.h"

static bool claim_hold(struct store *store, struct claim claim) {
    struct parcel *parcel = claim.parcel;
    if (parcel->held == NULL) {
        size_t word_count = bits_word_count(parcel->count);
        if ((parcel->held = runtime_allocate(store->runtime, 2 * word_count * sizeof *parcel->held)) == NULL)
            return false;
        parcel->acked = parcel->held + word_count;
    }
    parcel->held_count += bits_assign(parcel->held, claim.first, claim.count, true);
    return true;
}

void claim_release(struct claim claim) {
    claim.parcel->held_count -= bits_assign(claim.parcel->held, claim.first, claim.count, false);
    claim.parcel->shelf->queue->held_through = NULL;
    claim.parcel->shelf->queue->is_starved = false;
}

static void note_drained(struct store *store, struct store_queue *queue, uint64_t bytes) {
    uint64_t now_ns = store->runtime->io->system->now_ns(store->runtime->io);
    if (queue->busy_ns > SECOND_NS) {
        queue->busy_ns /= 2;
        queue->drained_bytes /= 2;
    }
    queue->busy_ns += now_ns - queue->busy_since_ns;
    queue->busy_since_ns = now_ns;
    queue->drained_bytes += bytes;

    /* Senders wait for credit only when the queue is at least half full. */
    if (!tally_is_below(tally_plus(queue->queued->tally, queue->queued->tally), queue->capacity))
        runtime_wake(store->runtime);
}

static void note_alive(struct store *store, struct store_queue *queue) {
    if (queue->consumers != CONSUMERS_WORKING)
        runtime_wake(store->runtime);
    queue->consumers = CONSUMERS_WORKING;
}

void store_note_work(struct store *store, struct store_queue *queue) {
    uint64_t now_ns = store->runtime->io->system->now_ns(store->runtime->io);
    queue->slow_pace_ns = MAX(queue->slow_pace_ns / 2, now_ns - queue->unserved_ns);
    queue->unserved_ns = now_ns;
    note_alive(store, queue);
}

/* Only a walk tells which bytes are whose, and the journal does not. Any other claim weighs its share. */
static uint64_t weigh(struct claim claim, struct tally left) {
    return claim.bytes > 0 && claim.count < left.count
               ? MIN(claim.bytes, left.bytes)
               : left.bytes * MIN(claim.count, left.count) / left.count;
}

void claim_acknowledge(struct store *store, struct claim claim) {
    struct parcel *parcel = claim.parcel;
    struct tally before = parcel_tally(parcel);
    parcel->acked_bytes += weigh(claim, before);
    parcel->acked_count += bits_assign(parcel->acked, claim.first, claim.count, true);
    struct tally gone = tally_minus(before, parcel_tally(parcel));

    if (parcel->shelf->key.kind == SHELF_QUEUED)
        note_drained(store, parcel->shelf->queue, gone.bytes);
    shelf_shrink(parcel->shelf, gone);
    if (parcel->acked_count == parcel->count)
        parcel_destroy(store, parcel);
    else
        cache_review(store, parcel);
}

/* A running consumer holds its flowfiles before it journals that. In replay, nobody else can. */
static bool may_be_claimed(const struct store *store, struct claim claim) {
    const struct parcel *parcel = claim.parcel;
    uint32_t end = claim.first + claim.count;
    return claim.count > 0 && parcel->shelf->key.kind != SHELF_ASSIGNED &&
           (!store->is_reading || parcel->held_count == 0 ||
            bits_find(parcel->held, claim.first, end, true) == end);
}

bool apply_claim(struct store *store, const struct operation *operation) {
    struct parcel *parcel = find_parcel(store, operation->claim.parcel);
    if (parcel == NULL || !parcel->committed || operation->claim.first >= parcel->count ||
        operation->claim.count > parcel->count - operation->claim.first)
        return false;
    struct claim claim = {parcel, (uint32_t)operation->claim.first,
                          .count = (uint32_t)operation->claim.count};
    if (!may_be_claimed(store, claim))
        return false;
    struct transaction *transaction = transaction_named(store, operation->claim.transaction);
    if (transaction == NULL || !claim_hold(store, claim))
        return false;
    if (ARRAY_APPEND(&transaction->claims, claim))
        return true;
    runtime_fail_no_memory(store->runtime);
    return false;
}

void store_add_claim(struct store *store, uint64_t transaction, struct claim claim) {
    if (store->runtime->failure == FLOWRING_OK &&
        PERFORM(store, OPERATION_CLAIM,
                .claim = {transaction, claim.parcel->number, claim.first, claim.count}))
        ARRAY_LAST(&transaction_named(store, transaction)->claims)->bytes = claim.bytes;
}

void store_claim_unheld(struct store *store, uint64_t transaction, struct parcel *parcel) {
    if (parcel->held_count == 0) {
        store_add_claim(store, transaction, (struct claim){parcel, 0, .count = parcel->count});
        return;
    }
    for (uint32_t first, end = 0;
         (first = bits_find(parcel->held, end, parcel->count, false)) < parcel->count;) {
        end = bits_find(parcel->held, first, parcel->count, true);
        store_add_claim(store, transaction, (struct claim){parcel, first, .count = end - first});
    }
}

bool apply_seen(struct store *store, const struct operation *operation) {
    struct parcel *parcel = find_parcel(store, operation->seen.parcel);
    if (parcel == NULL || operation->seen.seen_count > parcel->count)
        return false;
    parcel->seen_count = (uint32_t)operation->seen.seen_count;
    return true;
}

void claim_note_seen(struct store *store, struct claim claim) {
    if (claim.first + claim.count > claim.parcel->seen_count)
        PERFORM(store, OPERATION_SEEN, .seen = {claim.parcel->number, claim.first + claim.count});
    claim_count_return(claim);
}

void store_give_back(struct store *store, struct claim claim, bool seen) {
    if (seen)
        claim_note_seen(store, claim);
    claim_release(claim);
    if (claim.parcel->is_damaged)
        runtime_wake(store->runtime);
}

/* Reads a large flowfile from an earlier run through once, to find damage before a consumer begins on it. */
static bool has_read_back_whole(struct store *store, struct parcel *parcel) {
    if (parcel->piece_count == 1 || parcel->number > store->opened_number)
        return true;
    for (; parcel->checked_count < parcel->piece_count; parcel->checked_count++) {
        struct piece *piece = parcel->pieces[parcel->checked_count];
        if (store_fetch(store, piece) == NULL) {
            store_read_ahead(store, piece);
            return false;
        }
    }
    return true;
}

static struct parcel *first_unheld_parcel(struct store_queue *queue) {
    struct parcel *parcel =
        queue->held_through != NULL ? parcel_next(queue->held_through) : shelf_first(queue->queued);
    for (; parcel != NULL && (parcel->held_count == parcel->count || parcel->is_damaged);
         parcel = parcel_next(parcel))
        queue->held_through = parcel;
    return parcel;
}

void store_note_asking(struct store *store, struct store_queue *queue) {
    if ((queue->is_starved = first_unheld_parcel(queue) == NULL))
        note_alive(store, queue);
}

bool store_next_is_unsafe(const struct store *store, struct store_queue *queue) {
    const struct parcel *parcel = first_unheld_parcel(queue);
    return parcel != NULL && !parcel_is_safe(store, parcel);
}

static struct parcel *claimable_parcel(struct store *store, struct store_queue *queue) {
    struct parcel *parcel = first_unheld_parcel(queue);
    if (parcel == NULL || !parcel_is_safe(store, parcel) || !has_read_back_whole(store, parcel))
        return NULL;
    bool in_memory = store_fetch(store, parcel->pieces[0]) != NULL;
    store_read_ahead(store, parcel->pieces[0]);
    return in_memory ? parcel : NULL;
}

bool store_can_claim(struct store *store, struct store_queue *queue) {
    return claimable_parcel(store, queue) != NULL;
}

bool store_claim(struct store *store, struct store_queue *queue, size_t count_max, struct claim *claim) {
    struct parcel *parcel = claimable_parcel(store, queue);
    if (parcel == NULL)
        return false;
    uint32_t first = parcel->held_count == 0 ? 0 : bits_find(parcel->held, 0, parcel->count, false);
    uint32_t end = first + (uint32_t)MIN(count_max, parcel_run_end(parcel, first) - first);
    if (parcel->held_count > 0)
        end = bits_find(parcel->held, first, end, true);
    *claim = (struct claim){parcel, first, .count = end - first};
    if (!claim_hold(store, *claim))
        return false;
    cache_review(store, parcel);
    return true;
}
