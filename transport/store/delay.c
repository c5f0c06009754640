/* Flowfiles that were given back for later. They stay held meanwhile, so nothing else need know of them. */
#include "transport/store/internal.h"

static void sift_up(struct delay *heap, size_t at, struct delay delay) {
    for (; at > 0 && heap[(at - 1) / 2].end_ns > delay.end_ns; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = delay;
}

static void remove_soonest(struct store *store) {
    struct delay *heap = store->delays.items;
    size_t count = --store->delays.count;
    size_t hole = 0;
    for (size_t child; (child = 2 * hole + 1) < count; hole = child) {
        child += child + 1 < count && heap[child + 1].end_ns < heap[child].end_ns;
        heap[hole] = heap[child];
    }
    sift_up(heap, hole, heap[count]);
}

static void end(struct store *store, struct claim claim) {
    claim.parcel->shelf->queue->delay_count--;
    store_give_back(store, claim, false);
    runtime_wake(store->runtime); /* For the balancer, whose step is over. */
}

/* Without memory they merely come back at once. */
void store_delay(struct store *store, struct claim claim, uint64_t delay_ns) {
    if (delay_ns == 0 || !ARRAY_RESERVE(&store->delays, store->delays.count + 1)) {
        store_give_back(store, claim, true);
        return;
    }
    struct delay delay = {store->runtime->io->system->now_ns(store->runtime->io) + delay_ns, claim};
    claim_note_seen(store, claim);
    claim.parcel->shelf->queue->delay_count++;
    sift_up(store->delays.items, store->delays.count++, delay);
    if (store->delays.items[0].end_ns == delay.end_ns)
        runtime_wake(store->runtime);
}

void store_end_delays(struct store *store, struct store_queue *queue) {
    if (queue->delay_count == 0)
        return;
    size_t left_count = 0;
    ARRAY_EACH (delay, &store->delays) {
        if (delay->claim.parcel->shelf->queue == queue)
            end(store, delay->claim);
        else
            sift_up(store->delays.items, left_count++, *delay);
    }
    store->delays.count = left_count;
}

void delays_step(struct store *store) {
    while (store->delays.count > 0 && runtime_reached(store->runtime, store->delays.items[0].end_ns)) {
        end(store, store->delays.items[0].claim);
        remove_soonest(store);
    }
}
