/* Small parcels are joined without the lock, so anything may happen to them meanwhile. */
#include "tests/internal/runtime.h"
#include "tests/support/scratch.h"
#include "transport/batch/builder.h"
#include "transport/store/store.h"

enum { BACKLOG_COUNT = 200 };

static struct runtime runtime;
static struct store store;
static struct store_queue *queue;
static uint64_t put_count;

static void open_store(void) {
    const struct journal_config config = {scratch_path("data"), "node", DURABILITY_BUFFERED, MIB,
                                          .hold = HOLD_NEVER};
    cr_assert_eq(store_open(&store, &runtime, &config, NULL), FLOWRING_OK);
    queue = store_queue_to_open(&store, "events");
    store_queue_open(queue, (struct tally){1000000, 64 * MIB});
}

static void put(size_t count) {
    for (; count > 0; count--, put_count++) {
        struct batch_builder builder = {0};
        cr_assert(builder_reserve(&builder, &runtime.buffers, ITEM_OVERHEAD_BYTES, 0));
        builder_add_id(&builder, (struct flowring_id){1, put_count});
        builder_add_item(&builder, ITEM_COMMON, flowring_text(""));
        builder_add_flowfile(&builder, 0, flowring_text("x"));
        struct buffer *batch = builder_seal(&builder, 0, 0);
        uint64_t transaction = store_next_number(&store);
        store_add_parcel(&store, transaction, queue->queued, 0, batch);
        store_commit(&store, transaction);
        buffer_release(batch);
    }
}

static void take_turn(void) {
    cr_assert_eq(runtime.io->wait(runtime.io, 0), 0);
    runtime.io->complete(runtime.io);
    store_step(&store);
}

static void begin_merge(void) {
    runtime_start(&runtime, IO_AUTO);
    open_store();
    put(BACKLOG_COUNT);
    store_step(&store);
    cr_assert(store.merge.request.pending);
}

static void close_store(void) {
    store_close(&store);
    runtime_stop(&runtime);
}

TestSuite(merge, .init = begin_merge, .fini = close_store);

static void assert_queued_in_order(uint64_t next) {
    LIST_EACH (parcel, &queue->queued->parcels, struct parcel, entry) {
        struct buffer *batch;
        struct batch_view *view;
        EVENTUALLY((take_turn(), batch = store_fetch(&store, parcel->pieces[0])) != NULL);
        cr_assert_eq(view_open(batch, &view, NULL), FLOWRING_OK);
        struct batch_cursor cursor = view_seek(view, 0);
        for (uint32_t i = 0; i < view->count; i++) {
            struct batch_item item;
            cursor_next(&cursor, &item);
            cr_assert_eq(item.id.low, next++);
        }
        view_release(view);
    }
    cr_assert_eq(next, put_count);
}

Test(merge, keeps_what_came_meanwhile_behind_it_also_after_a_restart) {
    put(5);
    take_turn();
    cr_assert(runtime.counters.batches_merged > 0 && queue->queued->parcel_count < BACKLOG_COUNT);
    assert_queued_in_order(0);

    store_finish(&store);
    store_close(&store);
    open_store();
    assert_queued_in_order(0);
}

Test(merge, is_dropped_if_a_consumer_has_taken_any_of_it) {
    struct claim claim;
    cr_assert_eq(journal_flush(&store.journal, NULL), FLOWRING_OK);
    uint64_t transaction = store_next_number(&store);
    for (int i = 0; i < BACKLOG_COUNT - 10; i++) {
        cr_assert(store_claim(&store, queue, 1, &claim));
        store_add_claim(&store, transaction, claim);
    }
    take_turn();
    store_commit(&store, transaction);
    cr_assert_eq(runtime.counters.batches_merged, 0);
    assert_queued_in_order(BACKLOG_COUNT - 10);
}

Test(merge, keeps_a_mark_that_was_added_meanwhile) {
    store_mark(&store, queue->queued, FLOWRING_POSSIBLE_DUPLICATE);
    take_turn();
    cr_assert_gt(runtime.counters.batches_merged, 0);
    LIST_EACH (parcel, &queue->queued->parcels, struct parcel, entry)
        cr_assert_eq(parcel->marks, FLOWRING_POSSIBLE_DUPLICATE);
}
