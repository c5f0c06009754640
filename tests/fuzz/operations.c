/*
 * The store's operations alone, which is many times quicker than through a journal. An input is stretches of
 * them, each behind its length, with a gap in the journal between one and the next.
 */
#include "tests/fuzz/world.h"
#include "transport/journal/internal.h"
#include "transport/store/internal.h"

static void begin_reading(struct store *store, struct runtime *runtime) {
    const struct journal_config config = {.node_id = "self", .durability = DURABILITY_MEMORY};
    REQUIRE(store_open(store, runtime, &config, NULL) == FLOWRING_OK);
    struct segment *segment = segment_create(&store->journal, 1);
    REQUIRE(segment != NULL);
    list_append(&store->journal.segments, &segment->entry);
    store->journal.segment_count++;
    store->is_reading = true;
}

/* Recovery goes on to drop those that lack one. */
static bool all_have_pieces(const struct list *parcels) {
    bool all_have = true;
    LIST_EACH (parcel, parcels, struct parcel, entry) {
        REQUIRE(parcel->acked_count <= parcel->held_count && parcel->held_count <= parcel->count &&
                parcel->seen_count <= parcel->count);
        all_have &= parcel->piece_count > 0;
    }
    return all_have;
}

static bool is_whole(const struct store *store) {
    bool is_whole = true;
    LIST_EACH (queue, &store->queues, struct store_queue, entry) {
        REQUIRE(name_is_valid(queue->name));
        LIST_EACH (shelf, &queue->shelves, struct shelf, entry) {
            uint64_t count = 0;
            LIST_EACH (parcel, &shelf->parcels, struct parcel, entry)
                count += parcel_tally(parcel).count;
            REQUIRE(count == shelf->tally.count);
            is_whole &= all_have_pieces(&shelf->parcels);
        }
    }
    LIST_EACH (transaction, &store->transactions, struct transaction, entry)
        is_whole &= all_have_pieces(&transaction->parcels);
    return is_whole;
}

static void require_checkpoint_rebuilds(struct store *store) {
    static struct store rebuilt;
    struct rope checkpoint = {0};
    struct rope again = {0};
    checkpoint_encode(store, &checkpoint);
    begin_reading(&rebuilt, store->runtime);
    REQUIRE(rope_flatten(&checkpoint) && operations_replay(&rebuilt, encoder_slice(&checkpoint.encoder)));
    checkpoint_encode(&rebuilt, &again);
    REQUIRE(rope_flatten(&again) &&
            slice_equal(encoder_slice(&checkpoint.encoder), encoder_slice(&again.encoder)));
    store_close(&rebuilt);
    rope_fini(&checkpoint);
    rope_fini(&again);
}

bool fuzz_try(struct flowring_slice input) {
    static struct store store;
    struct decoder stretches = decoder_of(input);
    begin_reading(&store, world_begin());

    bool is_taken = operations_replay(&store, decode_slice(&stretches));
    while (is_taken && stretches.left > 0) {
        store.journal.recovery.gap_count++;
        is_taken = operations_replay(&store, decode_slice(&stretches));
    }
    if (is_taken && store.journal.recovery.gap_count > 0)
        salvage_finish(&store);
    transactions_drop_unprepared(&store);
    if (is_taken && is_whole(&store) && store.last_number <= STORE_NUMBER_MAX)
        require_checkpoint_rebuilds(&store);
    store_close(&store);
    world_end();
    return is_taken;
}

enum { QUEUED = 1, WAITING, ASSIGNED, RECEIVED, SMALL, LARGE, SENT, FIRST, SECOND, PREPARED, COMMIT };

/* A history that has every kind of operation, whole and then with each one lost in turn. */
void fuzz_make_seeds(void) {
    const struct flowring_slice queue = flowring_text("q");
    const struct flowring_slice peer = flowring_text("p");
    const struct operation history[] = {
        {OPERATION_SHELF, .shelf = {.shelf = QUEUED, .kind = SHELF_QUEUED}, .texts = {queue}},
        {OPERATION_SHELF, .shelf = {.shelf = WAITING, .kind = SHELF_WAITING}, .texts = {queue}},
        {OPERATION_SHELF, .shelf = {.shelf = ASSIGNED, .kind = SHELF_ASSIGNED}, .texts = {queue, peer}},
        {OPERATION_SHELF, .shelf = {.shelf = RECEIVED, .kind = SHELF_RECEIVED}, .texts = {queue, peer}},
        {OPERATION_PARCEL, .parcel = {SMALL, FIRST, QUEUED, 0, 0}},
        {OPERATION_PIECE, .piece = {SMALL, 0, 1, 0, 90, 4, 60, 0, 90}, .texts = {queue}},
        {OPERATION_PARCEL, .parcel = {SENT, FIRST, WAITING, 0, 0}},
        {OPERATION_AMENDED_PIECE, .piece = {SENT, 0, 1, 0, 90, 2, 30, 0, 54},
         .texts = {queue, {"\2\1\4", 3}}},
        {OPERATION_STATE, .state = {.transaction = FIRST, .is_set = true},
         .texts = {flowring_text("lk"), peer}},
        {OPERATION_COMMIT, .commit = {FIRST, 0, RECEIVED, 1}},
        {OPERATION_PLACE, .place = {SENT, ASSIGNED, 0}},
        {OPERATION_RENUMBER, .renumber = {ASSIGNED, 5, SENT}},
        {OPERATION_MARK, .mark = {ASSIGNED, FLOWRING_POSSIBLE_DUPLICATE}},
        {OPERATION_SEEN, .seen = {SMALL, 2}},
        {OPERATION_CLAIM, .claim = {SECOND, SMALL, 0, 2}},
        {OPERATION_ABORT, .abort = {SECOND}},
        {OPERATION_CLAIM, .claim = {SECOND, SMALL, 0, 1}},
        {OPERATION_COMMIT, .commit = {.transaction = SECOND}},
        {OPERATION_CLAIM, .claim = {PREPARED, SMALL, 1, 3}},
        {OPERATION_PARCEL, .parcel = {LARGE, PREPARED, WAITING, 0, 0}},
        {OPERATION_PIECE, .piece = {LARGE, 0, 1, 0, 90, 1, 60, 9, 90}, .texts = {queue}},
        {OPERATION_PIECE, .piece = {LARGE, 1, 1, 0, 90, 1, 60, 9, 90}, .texts = {queue}},
        {OPERATION_PREPARE, .prepare = {PREPARED, COMMIT}, .texts = {flowring_text("s")}},
        {OPERATION_CLOSED, .fields = {0}},
        {OPERATION_OPENED, .fields = {0}},
        {OPERATION_NUMBERS, .numbers = {COMMIT}},
        {OPERATION_SEQUENCE, .sequence = {ASSIGNED, 6, 5}},
        {OPERATION_DISCARD, .discard = {SENT}},
    };
    for (size_t lost = 0; lost <= COUNT_OF(history); lost++) {
        struct encoder seed = {0};
        struct encoder stretch = {0};
        for (size_t i = 0; i < COUNT_OF(history); i++) {
            if (i == lost) {
                encode_slice(&seed, encoder_slice(&stretch));
                encoder_reset(&stretch);
            } else {
                operation_encode(&stretch, &history[i]);
            }
        }
        encode_slice(&seed, encoder_slice(&stretch));
        fuzz_plant(encoder_slice(&seed));
        encoder_fini(&stretch);
        encoder_fini(&seed);
    }
}
