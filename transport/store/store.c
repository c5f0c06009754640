/* Opening and closing. */
#include "transport/store/internal.h"

#include <inttypes.h>

enum { DAMAGE_BULLETIN_COUNT_MAX = 8 };

void *numbered_create(struct store *store, struct index *index, uint64_t number, size_t size) {
    uint64_t *item = runtime_allocate(store->runtime, size);
    if (item == NULL)
        return NULL;
    *item = number;
    if (!index_add(index, item, by_number)) {
        runtime_fail_no_memory(store->runtime);
        free(item);
        return NULL;
    }
    store->last_number = MAX(store->last_number, number);
    return item;
}

bool text_to_name(struct flowring_slice text, char *name, size_t capacity) {
    if (text.size >= capacity)
        return false;
    *bytes_copy((uint8_t *)name, text) = '\0';
    return strlen(name) == text.size;
}

/* Takes are not journaled, so after a crash any queued flowfile may have been seen. */
bool apply_opened(struct store *store, const struct operation *operation) {
    (void)operation;
    transactions_drop_unprepared(store);
    EACH_SHELF (shelf, store)
        if (shelf->key.kind == SHELF_QUEUED && !store->closed)
            LIST_EACH (parcel, &shelf->parcels, struct parcel, entry)
                parcel->seen_count = parcel->count;
    store->closed = false;
    return true;
}

bool apply_closed(struct store *store, const struct operation *operation) {
    (void)operation;
    store->closed = true;
    return true;
}

bool apply_numbers(struct store *store, const struct operation *operation) {
    store->last_number = MAX(store->last_number, operation->numbers.last_number);
    return true;
}

enum flowring_status store_read(struct store *store, struct runtime *runtime,
                                const struct journal_config *config, enum store_scrutiny scrutiny,
                                struct flowring_error *error) {
    *store = (struct store){.runtime = runtime, .is_reading = true};
    list_init(&store->queues);
    list_init(&store->transactions);
    list_init(&store->states);
    list_init(&store->grown_shelves);
    list_init(&store->no_queue.shelves);
    store->no_queue.stream_number = NO_STREAM;
    list_init(&store->cached);
    list_init(&store->sparse);
    list_init(&store->wanted);
    for (size_t i = 0; i < LOAD_COUNT_MAX; i++)
        store->loads[i].store = store;

    struct journal_owner owner = {store, checkpoint_encode, operations_replay};
    enum flowring_status status = journal_read(&store->journal, runtime, config, &owner, error);
    if (status != FLOWRING_OK)
        return status;
    if (store->journal.recovery.gap_count > 0)
        salvage_finish(store);
    transactions_drop_unprepared(store);
    status = loss_reckon(store, scrutiny, error);
    store->journal.checkpoint.bytes = checkpoint_estimate(store);
    store->is_reading = false;
    return status;
}

bool store_is_damaged(const struct store *store) {
    ARRAY_EACH (found, &store->journal.recovery.damage)
        if (!damage_is_mendable(found))
            return true;
    return false;
}

void store_report_damage(struct store *store) {
    struct runtime *runtime = store->runtime;
    size_t count = store->journal.recovery.damage.count;
    const struct damage *found = store->journal.recovery.damage.items;
    for (size_t i = 0; i < MIN(count, DAMAGE_BULLETIN_COUNT_MAX); i++)
        loss_report(store, &found[i]);
    runtime->counters.journal_damage_found += count - MIN(count, DAMAGE_BULLETIN_COUNT_MAX);
    if (count > DAMAGE_BULLETIN_COUNT_MAX ||
        (store->journal.recovery.gap_count > 0 && runtime->counters.flowfiles_lost > 0))
        RUNTIME_ALARM(runtime,
                      "%s: the journal was damaged in %zu place%s, and %" PRIu64
                      " flowfiles that it still listed are lost; check the disk",
                      store->journal.config.directory, count, count == 1 ? "" : "s",
                      runtime->counters.flowfiles_lost);
    ARRAY_FINI(&store->journal.recovery.damage);
}

enum flowring_status store_open(struct store *store, struct runtime *runtime,
                                const struct journal_config *config, struct flowring_error *error) {
    enum flowring_status status = store_read(store, runtime, config, SCRUTINY_QUICK, error);
    if (status != FLOWRING_OK || (status = journal_resume(&store->journal, error)) != FLOWRING_OK)
        return status;

    store->opened_number = store->last_number;
    store->had_crashed = !store->closed;
    LIST_EACH (queue, &store->queues, struct store_queue, entry)
        queue->drained_bytes = queue->busy_ns = 0;
    streams_resume(store);
    PERFORM(store, OPERATION_OPENED, .fields = {0});
    if (store->journal.gate.is_held)
        return runtime_check(runtime, error);
    store_report_damage(store);
    status = journal_flush(&store->journal, error);
    ASSERT(status != FLOWRING_OK || store_is_safe(store, store->journal.appended),
           "recovery syncs what it read before anything acts on it");
    return status;
}

enum flowring_status store_repair(struct store *store, struct flowring_error *error) {
    enum flowring_status status = journal_resume(&store->journal, error);
    if (status != FLOWRING_OK || (status = journal_sync(&store->journal, error)) != FLOWRING_OK)
        return status;
    /* This operation changes nothing, but its record says that the checkpoint was synced. */
    PERFORM(store, OPERATION_NUMBERS, .numbers = {store->last_number});
    return journal_flush(&store->journal, error);
}

void store_step(struct store *store) {
    if (store->runtime->failure != FLOWRING_OK)
        return;
    delays_step(store);
    merge_step(store);
    compact_segments(store);
    cache_step(store);
    loss_step(store);
    journal_step(&store->journal);
}

/* If the disk refuses, the next start finds what a crash would have left, and nobody was told otherwise. */
void store_finish(struct store *store) {
    if (store->journal.gate.is_held || journal_sync(&store->journal, NULL) != FLOWRING_OK)
        return;
    PERFORM(store, OPERATION_CLOSED, .fields = {0});
    (void)journal_flush(&store->journal, NULL);
}

void store_close(struct store *store) {
    for (size_t i = 0; i < LOAD_COUNT_MAX; i++) {
        (void)io_await(store->runtime->io, &store->loads[i].request);
        buffer_release(store->loads[i].batch); /* Of one that awaits a mirror. */
        buffer_release(store->loads[i].shape.amendment);
    }
    merge_fini(store);
    LIST_EACH_SAFE (transaction, &store->transactions, struct transaction, entry)
        transaction_drop(store, transaction);
    LIST_EACH_SAFE (queue, &store->queues, struct store_queue, entry) {
        queue->holder = NULL; /* The holder has been freed already. */
        queue_destroy(store, queue);
    }
    LIST_EACH_SAFE (state, &store->states, struct state, entry)
        state_destroy(store, state);
    journal_close(&store->journal);
    encoder_fini(&store->scratch);
    ARRAY_FINI(&store->condemned);
    ARRAY_FINI(&store->delays);
}
