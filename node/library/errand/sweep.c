/* Errands that take all of a share: a purge, and a move to another queue. */
#include "node/library/errand/internal.h"
#include "transport/batch/amendment.h"
#include "transport/io/linux.h"

enum { PARCELS_PER_COMMIT = 1024, TAKE_TIMEOUT_MS = 200, PUT_TIMEOUT_MS = 1000 };

static void count_left(const struct store_queue *queue, uint64_t last_number,
                       struct flowring_queue_change *change) {
    LIST_EACH (shelf, &queue->shelves, struct shelf, entry)
        LIST_EACH (parcel, &shelf->parcels, struct parcel, entry) {
            if (shelf->key.kind == SHELF_QUEUED)
                change->taken_count += parcel->held_count - parcel->acked_count;
            else if (parcel->number <= last_number)
                change->outbound_count += parcel->count;
        }
}

/* Returns whether there may be more. What is assigned has a number in a stream, and so must arrive. */
static bool purge_some(struct store *store, struct store_queue *queue, struct answer *answer) {
    uint64_t transaction = store_next_number(store);
    uint64_t count = 0;
    size_t parcel_count = 0;
    LIST_EACH (shelf, &queue->shelves, struct shelf, entry)
        LIST_EACH (parcel, &shelf->parcels, struct parcel, entry) {
            if (shelf->key.kind == SHELF_ASSIGNED || parcel_count == PARCELS_PER_COMMIT)
                break;
            if (parcel->number > answer->bound || parcel->held_count == parcel->count)
                continue;
            count += parcel->count - parcel->held_count;
            parcel_count++;
            store_claim_unheld(store, transaction, parcel);
        }
    if (parcel_count > 0)
        store_commit(store, transaction);
    store->runtime->counters.flowfiles_dropped += count;
    answer->change.done_count += count;
    runtime_wake(store->runtime);
    return parcel_count == PARCELS_PER_COMMIT;
}

enum flowring_status errand_purge(struct flowring_node *node, const struct errand *errand,
                                  struct answer *answer) {
    uint64_t deadline_ns = linux_now_ns() + ERRAND_NS;
    enum flowring_status status = FLOWRING_OK;
    for (answer->bound = errand->bound; status == FLOWRING_OK && linux_now_ns() < deadline_ns;) {
        node_lock(node);
        struct store_queue *queue = index_find(&node->store.queue_index, errand->queue, by_name);
        answer->bound = answer->bound != 0 ? answer->bound : node->store.last_number;
        if ((status = errand_check(node, &answer->error)) == FLOWRING_OK &&
            (queue == NULL || !purge_some(&node->store, queue, answer)))
            status = FLOWRING_END;
        if (status == FLOWRING_END && queue != NULL)
            count_left(queue, answer->bound, &answer->change);
        node_unlock(node);
    }
    return status;
}

/* ---- Moving. The bound is one more than what is left, so what fails again at once is not chased. ---- */

struct move {
    struct flowring_session *session;
    struct flowring_queue *from;
    struct flowring_queue *to;
    ARRAY(struct flowring_attribute) changes;
};

static enum flowring_status find_open(struct flowring_node *node, const char *name,
                                      struct flowring_queue **queue, struct flowring_error *error) {
    *queue = index_find(&node->queues, name, by_name);
    if (*queue == NULL || !store_queue_is_open((*queue)->balanced.stored))
        return FAIL(error, FLOWRING_INVALID, "the queue \"%s\" is not open there", name);
    return FLOWRING_OK;
}

static enum flowring_status begin_move(struct flowring_node *node, const struct errand *errand,
                                       struct move *move, struct answer *answer) {
    struct decoder arguments = decoder_of(errand->arguments);
    char to[NAME_SIZE];
    decode_name(&arguments, to);
    for (struct flowring_attribute change; changes_next(&arguments, &change);)
        if (!ARRAY_APPEND(&move->changes, change))
            return FAIL_NO_MEMORY(&answer->error);

    node_lock(node);
    const struct store_queue *stored = index_find(&node->store.queue_index, errand->queue, by_name);
    answer->bound =
        errand->bound != 0 ? errand->bound : 1 + (stored != NULL ? stored->queued->tally.count : 0);
    enum flowring_status status = errand_check(node, &answer->error);
    if (status == FLOWRING_OK && answer->bound > 1 &&
        (status = find_open(node, errand->queue, &move->from, &answer->error)) == FLOWRING_OK)
        status = find_open(node, to, &move->to, &answer->error);
    node_unlock(node);
    return status == FLOWRING_OK ? flowring_session_create(node, &move->session, &answer->error) : status;
}

/* A flowfile that finds no room is released, and not rolled back, which would mark it. */
static enum flowring_status move_some(const struct move *move, struct answer *answer) {
    enum flowring_status status =
        flowring_take(move->session, move->from, answer->bound - 1, TAKE_TIMEOUT_MS);
    struct flowring_flowfile *kept;
    uint64_t count = 0;
    while (status == FLOWRING_OK && flowring_next(move->session) != NULL) {
        status = flowring_transfer(move->session, move->to, move->changes.items, move->changes.count,
                                   PUT_TIMEOUT_MS);
        count += status == FLOWRING_OK;
    }
    if (status == FLOWRING_FULL && flowring_keep(move->session, &kept) == FLOWRING_OK)
        flowring_release(kept);
    enum flowring_status committed =
        status < 0 ? status : flowring_commit_async(move->session, NULL, PUT_TIMEOUT_MS);
    if (committed != FLOWRING_OK)
        return committed;
    answer->change.done_count += count;
    answer->bound -= count;
    return status;
}

static void count_unmoved(struct flowring_node *node, const struct errand *errand, struct answer *answer) {
    struct flowring_queue_change *change = &answer->change;
    node_lock(node);
    const struct store_queue *stored = index_find(&node->store.queue_index, errand->queue, by_name);
    if (stored != NULL) {
        count_left(stored, UINT64_MAX, change);
        uint64_t left_count = MIN(answer->bound - 1, stored->queued->tally.count);
        change->taken_count = MIN(change->taken_count, left_count);
        change->blocked_count = left_count - change->taken_count;
    }
    monitor_unlock_unchanged(&node->monitor);
}

enum flowring_status errand_move(struct flowring_node *node, const struct errand *errand,
                                 struct answer *answer) {
    uint64_t deadline_ns = linux_now_ns() + ERRAND_NS;
    struct move move = {0};
    enum flowring_status status = begin_move(node, errand, &move, answer);
    bool has_begun = status == FLOWRING_OK;
    while (status == FLOWRING_OK && answer->bound > 1 && linux_now_ns() < deadline_ns)
        status = move_some(&move, answer);
    if (has_begun && status < 0) {
        error_write(&answer->error, "%s", flowring_session_error(move.session));
    } else if (has_begun &&
               (answer->bound == 1 || (status != FLOWRING_OK && answer->change.done_count == 0))) {
        count_unmoved(node, errand, answer);
        status = FLOWRING_END;
    } else if (has_begun) {
        status = FLOWRING_OK;
    }
    flowring_session_destroy(move.session);
    ARRAY_FINI(&move.changes);
    return status;
}
