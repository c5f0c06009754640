/*
 * Consumers that have stopped. Where any node will do, such a node is passed over, and gives up what its
 * consumers do not hold. Both need a node whose consumers are known to work, so a queue that nobody serves
 * stays evenly shared, and nothing goes back and forth. One sign of life from a consumer ends it.
 */
#include "balancer/internal.h"

/* Consumers that are merely slow get so many times as long as they have lately needed. */
enum { PACE_ALLOWANCE = 4 };

enum consumers lane_consumers(const struct queue *queue, const struct lane *lane) {
    if (lane_state(queue, lane) == LANE_DOWN)
        return CONSUMERS_UNKNOWN;
    return lane->peer->is_self ? queue->stored->consumers
                               : (enum consumers)lane_stream(queue, lane)->ack.consumers;
}

bool queue_works_anywhere(const struct queue *queue) {
    for (size_t i = 0; i < queue->lane_count; i++)
        if (lane_consumers(queue, &queue->lanes[i]) == CONSUMERS_WORKING)
            return true;
    return false;
}

static bool has_taker(const struct queue *queue) {
    for (const struct lane *lane = queue->lanes; lane < queue->lanes + queue->lane_count; lane++)
        if (lane_consumers(queue, lane) == CONSUMERS_WORKING && lane_has_credit(queue, lane))
            return true;
    return false;
}

static void set_consumers(struct queue *queue, enum consumers consumers) {
    queue->stored->consumers = consumers;
    runtime_wake(queue->balancer->store->runtime); /* For the acks that tell of it. */
}

/* Otherwise nodes with slow disks would pass a flowfile back and forth before any consumer could have it. */
static void discount_unsafe_wait(struct queue *queue) {
    const struct store *store = queue->balancer->store;
    bool is_unsafe =
        queue->stored->consumers != CONSUMERS_STALLED && store_next_is_unsafe(store, queue->stored);
    if (is_unsafe || queue->was_unsafe)
        queue->stored->unserved_ns = MAX(queue->stored->unserved_ns, store->runtime->now_ns);
    queue->was_unsafe = is_unsafe;
}

void stall_step(struct queue *queue) {
    struct runtime *runtime = queue->balancer->store->runtime;
    struct store_queue *stored = queue->stored;
    bool is_keyed = rule_is_keyed(&queue->config.rule);
    /* Once nothing waits, it matters only for as long as the node is being passed over. */
    if (stored->consumers == CONSUMERS_STALLED && stored->queued->parcel_count == 0 &&
        (is_keyed || !queue_works_anywhere(queue)))
        set_consumers(queue, CONSUMERS_UNKNOWN);
    discount_unsafe_wait(queue);
    if (stored->queued->parcel_count == 0 || stored->is_starved || queue->config.abstains)
        return;

    uint64_t patience_ns = MAX(queue->config.stall_timeout_ns, PACE_ALLOWANCE * stored->slow_pace_ns);
    if (stored->consumers != CONSUMERS_STALLED && patience_ns < NEVER - stored->unserved_ns &&
        runtime_reached(runtime, stored->unserved_ns + patience_ns))
        set_consumers(queue, CONSUMERS_STALLED);
    if (stored->consumers == CONSUMERS_STALLED && !is_keyed && queue->balancer->state == FLOWRING_CONNECTED &&
        queue->lane_count > 0 && queue->unrouted->parcel_count == 0 && has_taker(queue))
        runtime->counters.flowfiles_handed_on += reroute_unheld(queue);
}

uint64_t queue_stalled_ns(const struct queue *queue) {
    const struct store_queue *stored = queue->stored;
    uint64_t now_ns = queue->balancer->store->runtime->now_ns;
    return stored->consumers == CONSUMERS_STALLED ? now_ns - MIN(now_ns, stored->unserved_ns) : 0;
}
