/* Taking flowfiles back from where they were bound. */
#include "balancer/internal.h"

#include <inttypes.h>

enum { MOVED_PER_TURN = 64 };

/* ---- Out of doubt ---- */

static const char *reason_to_release(const struct queue *queue, const struct shelf *assigned) {
    const struct peer *peer = balancer_find_peer(queue->balancer, assigned->key.node);
    if (peer == NULL || peer->is_self)
        return "is no longer a member";

    const struct outbound *outbound = peer->links[assigned->key.link_index % LINK_COUNT_MAX];
    if (outbound != NULL && outbound_leads_to_other(outbound, assigned->key.tag))
        return "has come back without its data";

    uint64_t timeout_ns = queue->config.in_doubt_timeout_ns;
    if (timeout_ns < NEVER - assigned->detached_ns &&
        runtime_reached(queue->balancer->store->runtime, assigned->detached_ns + timeout_ns))
        return "has been away for longer than in-doubt-timeout";
    return NULL;
}

void release_if_due(struct queue *queue, struct shelf *assigned) {
    struct store *store = queue->balancer->store;
    const char *reason = reason_to_release(queue, assigned);
    if (reason == NULL)
        return;
    RUNTIME_BULLETIN(store->runtime,
                     "queue \"%s\": %s %s, so %" PRIu64 " flowfiles that it never acknowledged are sent "
                     "again as possible duplicates",
                     queue->stored->name, assigned->key.node, reason, assigned->tally.count);
    store->runtime->counters.flowfiles_released_in_doubt += assigned->tally.count;
    LIST_EACH_SAFE (parcel, &assigned->parcels, struct parcel, entry)
        store_place(store, parcel, queue->unrouted, FLOWRING_POSSIBLE_DUPLICATE);
}

/* ---- To the owners of their keys ---- */

/* Replaces a parcel with one for each target, in one commit. */
static void replace(struct store *store, struct parcel *parcel, const struct sorter *sorter,
                    struct shelf *const *targets) {
    uint64_t transaction = store_next_number(store);
    for (size_t i = 0; i < sorter->part_count; i++)
        if (sorter->parts[i].batch != NULL)
            store_add_parcel(store, transaction, targets[i], parcel_marks_to_carry(parcel),
                             sorter->parts[i].batch);
    store_claim_unheld(store, transaction, parcel);
    store_commit(store, transaction);
}

/* By the route's slots, or without a route all to the only target. Returns false if that must wait. */
static bool sort(struct balancer *balancer, struct parcel *parcel, struct route *route,
                 struct shelf *const *targets) {
    struct store *store = balancer->store;
    struct sorter *sorter = &balancer->sorter;
    if ((parcel->count > 1 && !store_has_room(store, ROOM_FOR_COPY, parcel->stored_bytes)) ||
        !sorter_ask(sorter, store, parcel, route, parcel->count > 1))
        return false;
    if (parcel->count > 1)
        replace(store, parcel, sorter, targets);
    else
        store_place(store, parcel, targets[sorter->first_target], 0);
    sorter_clear(sorter);
    runtime_wake(store->runtime);
    return true;
}

uint64_t reroute_unheld(struct queue *queue) {
    struct store *store = queue->balancer->store;
    uint64_t count = 0;
    size_t moved_count = 0;
    /* No consumer here will get those. */
    if (state_is_leaving(queue->balancer->state) || queue->config.abstains)
        store_end_delays(store, queue->stored);
    LIST_EACH_SAFE (parcel, &queue->stored->queued->parcels, struct parcel, entry) {
        uint32_t unheld_count = parcel->count - parcel->held_count;
        if (unheld_count == 0)
            continue;
        if (parcel->held_count == 0)
            store_place(store, parcel, queue->unrouted, 0);
        else if (!sort(queue->balancer, parcel, NULL, &queue->unrouted))
            break;
        count += unheld_count;
        if (++moved_count == MOVED_PER_TURN || store->runtime->failure != FLOWRING_OK)
            break;
    }
    return count;
}

/* A long backlog is moved a little at a time, since others need the lock and the sorter. */
void reroute_by_key(struct queue *queue, struct shelf *shelf) {
    struct store *store = queue->balancer->store;
    struct route *route = queue->route;
    struct parcel *parcel;
    for (int left = route->slots == NULL ? MOVED_PER_TURN : 1;
         left > 0 && store->runtime->failure == FLOWRING_OK && (parcel = shelf_first(shelf)) != NULL;
         left--) {
        uint32_t count = parcel->count;
        if (route->slots == NULL)
            store_place(store, parcel, route->targets[0], 0);
        else if (!sort(queue->balancer, parcel, route, route->targets))
            return;
        if (shelf != queue->unrouted)
            store->runtime->counters.flowfiles_rerouted += count;
        runtime_wake(store->runtime);
    }
}
