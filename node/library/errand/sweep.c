/* Errands that take all of a share: a purge, and a move to another queue. */
#include "node/library/errand/internal.h"
#include "node/library/session/session.h"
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
        if (status == FLOWRING_OK) /* Which also lets others have the lock. */
            status = errand_await_safety(node, errand, &answer->error);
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
    if (status == FLOWRING_OK &&
        (status = flowring_session_create(node, &move->session, &answer->error)) == FLOWRING_OK)
        move->session->is_errand = true;
    return status;
}

static enum flowring_status move_some(const struct move *move, struct answer *answer) {
    enum flowring_status status =
        flowring_take(move->session, move->from, answer->bound - 1, TAKE_TIMEOUT_MS);
    uint64_t count = 0;
    for (; status == FLOWRING_OK && flowring_next(move->session) != NULL; count++)
        status = flowring_transfer(move->session, move->to, move->changes.items, move->changes.count,
                                   PUT_TIMEOUT_MS);
    if (status == FLOWRING_OK)
        status = flowring_commit_async(move->session, NULL, PUT_TIMEOUT_MS);
    if (status != FLOWRING_OK) {
        flowring_rollback(move->session);
        return status < 0 ? FAIL(&answer->error, status, "%s", flowring_session_error(move->session))
                          : status;
    }
    answer->change.done_count += count;
    answer->bound -= count;
    return FLOWRING_OK;
}

/* This and the next two need the lock. */
static struct flowring_queue_change count_unmoved(struct flowring_node *node, const struct errand *errand,
                                                  const struct answer *answer) {
    struct flowring_queue_change change = {.done_count = answer->change.done_count};
    const struct store_queue *stored = index_find(&node->store.queue_index, errand->queue, by_name);
    if (stored != NULL) {
        count_left(stored, UINT64_MAX, &change);
        uint64_t left_count = MIN(answer->bound - 1, stored->queued->tally.count);
        change.taken_count = MIN(change.taken_count, left_count);
        change.blocked_count = left_count - change.taken_count;
    }
    return change;
}

static bool is_blocked(struct flowring_node *node, const struct move *move) {
    return !store_queue_is_open(move->to->balanced.stored) ||
           !queue_admits(&move->to->balanced, move->to == move->from) || store_disk_is_full(&node->store);
}

/* After a wait in vain. A queue that is being drained gets another chance, and a slow disk gets more time. */
static enum flowring_status judge_wait(struct flowring_node *node, const struct errand *errand,
                                       const struct move *move, struct answer *answer, uint64_t since_ns) {
    if (count_unmoved(node, errand, answer).blocked_count == 0)
        return FLOWRING_END;
    if (answer->change.done_count > 0)
        return FLOWRING_OK;
    return is_blocked(node, move) ? FLOWRING_END
                                  : errand_check_patience(node, errand, since_ns, &answer->error);
}

enum flowring_status errand_move(struct flowring_node *node, const struct errand *errand,
                                 struct answer *answer) {
    uint64_t since_ns = linux_now_ns();
    struct move move = {0};
    enum flowring_status status = begin_move(node, errand, &move, answer);
    while (status == FLOWRING_OK &&
           (answer->change.done_count == 0 || linux_now_ns() < since_ns + ERRAND_NS)) {
        status = answer->bound > 1 ? move_some(&move, answer) : FLOWRING_END;
        node_lock(node);
        if (status == FLOWRING_AGAIN || status == FLOWRING_FULL)
            status = judge_wait(node, errand, &move, answer, since_ns);
        if (status == FLOWRING_END)
            answer->change = count_unmoved(node, errand, answer);
        node_unlock(node);
    }
    flowring_session_destroy(move.session);
    ARRAY_FINI(&move.changes);
    return status;
}
