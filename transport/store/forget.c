/*
 * How queues and shelves end.
 *
 * A queue that is closed and has nothing to send first loses its stream number, upon which links close its
 * streams. Then a sweep drops every shelf that nothing needs, and the queue with its last one. No operation
 * says so: the checkpoint that follows at once leaves them out, and recovery starts from the newest.
 *
 * A sender may forget an empty stream unasked, since a new one numbers on from above all that were forgotten.
 * A receiver's sequence is what keeps a batch from being stored twice, so it waits for the sender's word that
 * the stream has ended, or until that store has left the cluster.
 */
#include "transport/store/internal.h"

#define FLOOR_KEY state_key_of(STATE_STREAMS, "floor").text

/* A node that starts on an empty directory by mistake may soon be back with the right one. */
#define PREDECESSOR_NS (86400 * SECOND_NS)

/* Each sweep takes a checkpoint, and those may cost a mebibyte a second. */
#define SWEEP_NS_PER_BYTE (SECOND_NS / MIB)

/* ---- Stream numbers ---- */

static bool needs_stream(const struct store_queue *queue) {
    LIST_EACH (shelf, &queue->shelves, struct shelf, entry)
        if (shelf != queue->queued && (shelf->parcel_count > 0 || shelf->pin_count > 0))
            return true;
    return store_queue_is_open(queue);
}

/* One that the host has not closed may merely be waiting to be opened after a start. */
static void forget_abstainers(struct store *store, const struct store_queue *queue) {
    struct state_key key = state_key_of(STATE_ABSTAINERS, queue->name);
    if (queue->holder != NULL && store_state(store, key.text).data != NULL)
        store_set_state(store, key.text, (struct flowring_slice){NULL, 0});
}

/* Returns whether any other is idle too, but not yet for so long. */
static bool retire_idle(struct store *store, uint64_t timeout_ns) {
    uint64_t now_ns = store->runtime->now_ns;
    bool is_any_left = false;
    for (size_t i = 0; i < store->stream_count; i++) {
        struct store_queue *queue = store->streamed[i];
        if (queue == NULL)
            continue;
        queue->idle_since_ns = needs_stream(queue) ? NEVER : MIN(queue->idle_since_ns, now_ns);
        if (queue->idle_since_ns == NEVER)
            continue;
        if (now_ns - queue->idle_since_ns < timeout_ns) {
            is_any_left = true;
            continue;
        }
        queue->stream_number = NO_STREAM;
        store->streamed[i] = NULL;
        forget_abstainers(store, queue);
        runtime_wake(store->runtime);
    }
    while (store->stream_count > 0 && store->streamed[store->stream_count - 1] == NULL)
        store->stream_count--;
    return is_any_left;
}

static uint32_t vacant_stream(const struct store *store) {
    uint32_t number = 0;
    while (number < store->stream_count && store->streamed[number] != NULL)
        number++;
    return number;
}

bool store_give_stream(struct store *store, struct store_queue *queue) {
    queue->idle_since_ns = NEVER;
    if (queue->stream_number == NO_STREAM && (queue->stream_number = vacant_stream(store)) != NO_STREAM) {
        store->streamed[queue->stream_number] = queue;
        store->stream_count = MAX(store->stream_count, queue->stream_number + 1);
    }
    return queue->stream_number != NO_STREAM;
}

static bool has_sent(const struct store_queue *queue) {
    LIST_EACH (shelf, &queue->shelves, struct shelf, entry)
        if (shelf->key.kind == SHELF_WAITING || shelf->key.kind == SHELF_ASSIGNED)
            return true;
    return false;
}

void streams_resume(struct store *store) {
    LIST_EACH (queue, &store->queues, struct store_queue, entry)
        if (needs_stream(queue))
            store_give_stream(store, queue);
    LIST_EACH (queue, &store->queues, struct store_queue, entry)
        if (has_sent(queue))
            store_give_stream(store, queue);
}

uint64_t store_stream_floor(const struct store *store) {
    struct flowring_slice value = store_state(store, FLOOR_KEY);
    uint64_t floor = 0;
    if (value.size == sizeof floor)
        memcpy(&floor, value.data, sizeof floor);
    return floor;
}

/* ---- Peers' stores ---- */

static bool is_of_other_store(const struct shelf *shelf, const char *node, struct flowring_id store_id) {
    return shelf->key.kind >= SHELF_ASSIGNED && !id_equal(shelf->key.tag, store_id) &&
           strcmp(shelf->key.node, node) == 0;
}

void store_note_peer(struct store *store, const char *node, struct flowring_id store_id) {
    const struct shelf *newest = NULL;
    EACH_SHELF (shelf, store)
        if (shelf->key.kind == SHELF_RECEIVED && is_of_other_store(shelf, node, store_id) &&
            (newest == NULL || shelf->number > newest->number))
            newest = shelf;

    EACH_SHELF (shelf, store) {
        if (!is_of_other_store(shelf, node, store_id))
            continue;
        bool may_return = !journal_is_in_memory(&store->journal) && shelf->key.kind == SHELF_RECEIVED &&
                          newest != NULL && id_equal(shelf->key.tag, newest->key.tag);
        shelf_end_by(shelf, store->runtime->now_ns + (may_return ? PREDECESSOR_NS : 0));
    }
}

/* ---- Sweeping ---- */

static bool is_over(const struct store *store, const struct shelf *shelf) {
    const struct store_queue *queue = shelf->queue;
    if (shelf->parcel_count > 0 || shelf->pin_count > 0 || shelf->user != NULL)
        return false;
    switch (shelf->key.kind) {
    case SHELF_QUEUED: /* A queue's first shelf goes last. */
        return queue->stream_number == NO_STREAM && shelf == LIST_LAST(&queue->shelves, struct shelf, entry);
    case SHELF_WAITING: /* Where others have users, this one is from an earlier rule or member. */
        return queue->stream_number == NO_STREAM || queue->user_counts[SHELF_WAITING] > 0;
    case SHELF_ASSIGNED:
        return queue->stream_number == NO_STREAM || runtime_reached(store->runtime, shelf->end_ns);
    default:
        return runtime_reached(store->runtime, shelf->end_ns);
    }
}

static void drop_what_is_over(struct store *store, struct store_queue *queue) {
    LIST_EACH_SAFE (shelf, &queue->shelves, struct shelf, entry)
        if (shelf != queue->queued && is_over(store, shelf))
            shelf_destroy(store, shelf);
    if (is_over(store, queue->queued))
        queue_destroy(store, queue);
}

/* Returns whether it has had to leave something for later. */
static bool sweep(struct store *store, bool is_urgent) {
    struct journal *journal = &store->journal;
    uint64_t floor = 0;
    bool is_any_over = false;
    EACH_SHELF (shelf, store) {
        if (is_over(store, shelf)) {
            is_any_over = true;
            floor = MAX(floor, shelf->last);
        }
    }
    if (!is_any_over ||
        (!is_urgent && (journal_is_tight(journal) || store->runtime->now_ns < store->sweep_ns)))
        return is_any_over;
    if (floor > store_stream_floor(store))
        store_set_state(store, FLOOR_KEY, (struct flowring_slice){&floor, sizeof floor});
    if (!journal_can_roll(journal) || store->runtime->failure != FLOWRING_OK)
        return true;

    LIST_EACH_SAFE (queue, &store->queues, struct store_queue, entry)
        drop_what_is_over(store, queue);
    journal->checkpoint.bytes = checkpoint_estimate(store);
    journal_checkpoint(journal);
    store->swept_lsn = journal->appended;
    store->sweep_ns = store->runtime->now_ns + journal->checkpoint.bytes * SWEEP_NS_PER_BYTE;
    runtime_wake(store->runtime);
    return false;
}

bool store_forget(struct store *store, uint64_t timeout_ns) {
    bool is_any_idle = retire_idle(store, timeout_ns);
    return sweep(store, false) || is_any_idle;
}

struct store_queue *store_queue_to_open(struct store *store, const char *name) {
    struct store_queue *queue = index_find(&store->queue_index, name, by_name);
    if ((queue == NULL || queue->stream_number == NO_STREAM) && vacant_stream(store) == NO_STREAM) {
        retire_idle(store, 0);
        if (vacant_stream(store) == NO_STREAM)
            return NULL;
        if (store->queue_index.count >= KNOWN_QUEUE_COUNT_MAX / 4)
            sweep(store, true);
    }
    queue = store_queue(store, name);
    return queue != NULL && store_give_stream(store, queue) ? queue : NULL;
}
