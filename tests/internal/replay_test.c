/* A journal whose checksums hold, and whose operations cannot all be true. */
#include "tests/internal/runtime.h"
#include "tests/support/scratch.h"
#include "transport/batch/builder.h"
#include "transport/store/internal.h"

#define OPERATION(...) ((struct operation){__VA_ARGS__})
#define CLAIM(transaction, parcel, first, count) \
    OPERATION(OPERATION_CLAIM, .claim = {transaction, parcel, first, count})

enum { QUEUED = 101, ASSIGNED, QUEUED_PARCEL, ASSIGNED_PARCEL, OPEN_PARCEL, ONE, ANOTHER };

static struct runtime runtime;
static struct store store;

static void start_ring(void) {
    runtime_start(&runtime, IO_AUTO);
}

static void stop_ring(void) {
    runtime_stop(&runtime);
}

TestSuite(replay, .init = start_ring, .fini = stop_ring);

static enum flowring_status open_store(void) {
    const struct journal_config config = {scratch_path("data"), "node", DURABILITY_BUFFERED, 64 * KIB,
                                          .hold = HOLD_NEVER};
    return store_open(&store, &runtime, &config, NULL);
}

static void close_store(void) {
    cr_assert_eq(journal_flush(&store.journal, NULL), FLOWRING_OK);
    store_close(&store);
}

/* Without applying it. */
static void journal_only(struct operation operation) {
    operation_encode(encoder_reset(&store.scratch), &operation);
    journal_append(&store.journal, encoder_slice(&store.scratch), NULL);
}

/* Its batch has two flowfiles. The journal says that it has so many more of them, and so many fewer bytes. */
static void journal_parcel(uint64_t parcel, uint64_t shelf, uint64_t extra_count, uint64_t missing_bytes) {
    struct batch_builder builder = {0};
    cr_assert(builder_reserve(&builder, &runtime.buffers, 100, 0));
    builder_add_id(&builder, (struct flowring_id){1, 2});
    builder_add_item(&builder, ITEM_COMMON, flowring_text(""));
    builder_add_flowfile(&builder, 0, flowring_text("one"));
    builder_add_flowfile(&builder, 0, flowring_text("two"));
    struct buffer *batch = builder_seal(&builder, 0, 0);

    journal_only(OPERATION(OPERATION_PARCEL, .parcel = {parcel, ONE, shelf, 0, 1}));
    struct journal_location at = journal_append_batch(&store.journal, batch);
    journal_only(OPERATION(OPERATION_PIECE,
                           .piece = {parcel, 0, at.segment_number, at.offset, batch->size, 2 + extra_count,
                                     batch_header(batch).body_bytes - missing_bytes, 0}));
    buffer_release(batch);
}

static void begin_history(uint64_t extra_count, uint64_t missing_bytes) {
    const struct flowring_slice queue = flowring_text("events");
    tree_remove(scratch_path("data"));
    cr_assert_eq(open_store(), FLOWRING_OK);
    journal_only(OPERATION(OPERATION_SHELF, .shelf = {.shelf = QUEUED}, .texts = {queue}));
    journal_only(
        OPERATION(OPERATION_SHELF, .shelf = {.shelf = ASSIGNED, .kind = SHELF_ASSIGNED}, .texts = {queue}));
    journal_parcel(QUEUED_PARCEL, QUEUED, extra_count, missing_bytes);
    journal_parcel(ASSIGNED_PARCEL, ASSIGNED, 0, 0);
    journal_only(OPERATION(OPERATION_COMMIT, .commit = {.transaction = ONE}));
    journal_parcel(OPEN_PARCEL, QUEUED, 0, 0);
    journal_only(CLAIM(ONE, QUEUED_PARCEL, 0, 1));
}

static enum flowring_status status_after(struct operation last) {
    begin_history(0, 0);
    journal_only(last);
    close_store();
    enum flowring_status status = open_store();
    store_close(&store);
    return status;
}

Test(replay, refuses_a_claim_that_could_outlive_its_parcel) {
    cr_assert_eq(status_after(CLAIM(ANOTHER, QUEUED_PARCEL, 1, 1)), FLOWRING_OK);
    cr_assert_eq(status_after(CLAIM(ANOTHER, QUEUED_PARCEL, 0, 2)), FLOWRING_DAMAGED);
    cr_assert_eq(status_after(CLAIM(ANOTHER, QUEUED_PARCEL, 1, 0)), FLOWRING_DAMAGED);
    cr_assert_eq(status_after(CLAIM(ANOTHER, ASSIGNED_PARCEL, 0, 2)), FLOWRING_DAMAGED);
}

Test(replay, refuses_what_no_node_would_write) {
    cr_assert_eq(status_after(OPERATION(OPERATION_PIECE, .piece = {.parcel = QUEUED_PARCEL, .segment = 2})),
                 FLOWRING_DAMAGED);
    cr_assert_eq(status_after(OPERATION(OPERATION_NUMBERS, .numbers = {UINT64_MAX})), FLOWRING_DAMAGED);
    cr_assert_eq(status_after(OPERATION(OPERATION_PREPARE, .prepare = {ANOTHER, 0})), FLOWRING_DAMAGED);
    cr_assert_eq(
        status_after(OPERATION(OPERATION_PIECE, .piece = {.parcel = OPEN_PARCEL, .index = 1, .count = 1})),
        FLOWRING_DAMAGED);
    cr_assert_eq(status_after(OPERATION(OPERATION_SHELF, .shelf = {.shelf = ANOTHER},
                                        .texts = {flowring_text("a\n")})),
                 FLOWRING_DAMAGED);
}

static bool is_offered(uint64_t extra_count, uint64_t missing_bytes) {
    begin_history(extra_count, missing_bytes);
    close_store();
    cr_assert_eq(open_store(), FLOWRING_OK);
    struct store_queue *queue = store_queue(&store, "events");
    while (!store_can_claim(&store, queue) && queue->queued->parcel_count > 0) {
        store_step(&store);
        cr_assert_geq(runtime.io->wait(runtime.io, 0), 0);
        runtime.io->complete(runtime.io);
    }
    bool is_there = queue->queued->parcel_count > 0;
    close_store();
    return is_there;
}

Test(replay, sets_aside_an_intact_batch_that_is_not_the_one_that_was_journaled) {
    cr_assert(is_offered(0, 0));
    cr_assert_not(is_offered(1, 0));
    cr_assert_not(is_offered(0, 1));
    cr_assert_eq(runtime.counters.flowfiles_lost, 3 + 2);
}
