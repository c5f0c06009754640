/* A checkpoint needs no format of its own: it is the shortest run of operations that rebuilds the store. */
#include "transport/store/internal.h"

#define ENCODE(rope, ...) operation_encode(&(rope)->encoder, &(struct operation){__VA_ARGS__})

/* What is already committed is rebuilt through a transaction with a number that no other has. */
enum { REBUILDING = 0 };

enum { PIECE_BYTES_ESTIMATE = 40, SHELF_BYTES_ESTIMATE = 64 };

static void encode_parcels(struct rope *out, const struct list *parcels, uint64_t transaction) {
    LIST_EACH (parcel, parcels, struct parcel, entry) {
        ENCODE(
            out, OPERATION_PARCEL,
            .parcel = {parcel->number, transaction, parcel->shelf->number, parcel->marks, parcel->sequence});
        for (uint32_t i = 0; i < parcel->piece_count; i++) {
            struct operation piece =
                piece_describe(parcel->pieces[i], parcel->number, i == 0 ? parcel->bytes : 0,
                               i == 0 ? parcel->content_bytes : 0);
            operation_encode(&out->encoder, &piece);
        }
        if (parcel->seen_count > 0)
            ENCODE(out, OPERATION_SEEN, .seen = {parcel->number, parcel->seen_count});
    }
}

static void encode_acknowledged(struct rope *out, const struct parcel *parcel) {
    for (uint32_t first, end = 0;
         (first = bits_find(parcel->acked, end, parcel->count, true)) < parcel->count;) {
        end = bits_find(parcel->acked, first, parcel->count, false);
        ENCODE(out, OPERATION_CLAIM, .claim = {REBUILDING, parcel->number, first, end - first});
    }
}

static void encode_states(struct rope *out, const struct list *states, uint64_t transaction) {
    LIST_EACH (state, states, struct state, entry) {
        ENCODE(out, OPERATION_STATE, .state = {transaction, state->is_set, state->is_stale},
               .texts = {flowring_text(state->key.text)}, .shared = state->value);
        rope_refer(out, state->value);
    }
}

static void encode_shelf(struct rope *out, const struct shelf *shelf) {
    const struct shelf_key *key = &shelf->key;
    ENCODE(out, OPERATION_SHELF,
           .shelf = {shelf->number, key->kind, key->tag.high, key->tag.low, key->link_index},
           .texts = {flowring_text(shelf->queue->name), flowring_text(key->node)});
    if (key->kind >= SHELF_ASSIGNED)
        ENCODE(out, OPERATION_SEQUENCE, .sequence = {shelf->number, shelf->last, shelf->settled});
    encode_parcels(out, &shelf->parcels, REBUILDING);
}

static void encode_transaction(struct rope *out, const struct transaction *transaction) {
    ARRAY_EACH (claim, &transaction->claims)
        ENCODE(out, OPERATION_CLAIM,
               .claim = {transaction->number, claim->parcel->number, claim->first, claim->count});
    encode_parcels(out, &transaction->parcels, transaction->number);
    encode_states(out, &transaction->states, transaction->number);
    if (transaction->commit_number != 0)
        ENCODE(out, OPERATION_PREPARE, .prepare = {transaction->number, transaction->commit_number},
               .texts = {flowring_text(transaction->source)});
}

void checkpoint_encode(void *context, struct rope *out) {
    const struct store *store = context;
    ENCODE(out, OPERATION_NUMBERS, .numbers = {store->last_number});
    EACH_SHELF (shelf, store)
        encode_shelf(out, shelf);
    encode_states(out, &store->states, REBUILDING);
    ENCODE(out, OPERATION_COMMIT, .commit = {REBUILDING, 0, 0, 0});

    LIST_EACH (queue, &store->queues, struct store_queue, entry)
        LIST_EACH (parcel, &queue->queued->parcels, struct parcel, entry)
            if (parcel->acked_count > 0)
                encode_acknowledged(out, parcel);
    ENCODE(out, OPERATION_COMMIT, .commit = {REBUILDING, 0, 0, 0});

    LIST_EACH (transaction, &store->transactions, struct transaction, entry)
        encode_transaction(out, transaction);
    if (store->closed)
        ENCODE(out, OPERATION_CLOSED, .fields = {0});
}

uint64_t checkpoint_estimate(const struct store *store) {
    return store->piece_count * PIECE_BYTES_ESTIMATE + store->shelf_index.count * SHELF_BYTES_ESTIMATE +
           store->amendment_bytes + store->state_bytes;
}
