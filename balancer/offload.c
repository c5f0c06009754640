/*
 * Both sides of an offload.
 *
 *     the node that leaves                         every other
 *     refuses batches, sends final acks       -->  frees what lies beyond them, unmarked
 *     sends what it holds, by each strategy        once that is safe, says so
 *     is done when it is empty and all have   <--  SETTLED
 */
#include "balancer/internal.h"

#include <inttypes.h>

/* ---- The others ---- */

/* A final ack says that the peer has none of these and will take none, so they need no mark. */
static void take_back(struct store *store, struct shelf *assigned) {
    struct shelf *unrouted = store_shelf(store, assigned->queue, &(struct shelf_key){.kind = SHELF_WAITING});
    if (unrouted == NULL)
        return;
    store->runtime->counters.flowfiles_rerouted += assigned->tally.count;
    LIST_EACH_SAFE (parcel, &assigned->parcels, struct parcel, entry)
        store_place(store, parcel, unrouted, 0);
}

static bool owes_nothing(const struct store *store, const char *peer_id) {
    EACH_SHELF (shelf, store)
        if (shelf->key.kind == SHELF_ASSIGNED && strcmp(shelf->key.node, peer_id) == 0 &&
            (shelf->parcel_count > 0 || !store_is_safe(store, shelf->lsn)))
            return false;
    return true;
}

static void settle_with(struct store *store, struct peer *peer) {
    bool all_are_final = peer->links[0] != NULL;
    for (size_t i = 0; i < LINK_COUNT_MAX && peer->links[i] != NULL; i++) {
        struct outbound *outbound = peer->links[i];
        if (!outbound_is_final(outbound, peer->member.state == FLOWRING_OFFLOADING)) {
            all_are_final = false;
            continue;
        }
        EACH_SHELF (shelf, store)
            if (shelf->user == outbound && shelf->parcel_count > 0)
                take_back(store, shelf);
    }
    if (all_are_final && owes_nothing(store, peer->member.id))
        outbound_say_settled(peer->links[0]);
}

/* ---- The node that leaves ---- */

void offload_step(struct balancer *balancer) {
    bool is_leaving = state_is_leaving(balancer->state);
    for (struct peer *peer = balancer->peers; peer < balancer->peers + balancer->peer_count; peer++) {
        settle_with(balancer->store, peer);
        peer->is_settled =
            is_leaving && (peer->is_settled || network_is_settled_by(balancer->network, peer->member.id));
    }
    if (is_leaving)
        LIST_EACH (queue, &balancer->queues, struct queue, entry)
            balancer->store->runtime->counters.flowfiles_offloaded += reroute_unheld(queue);
}

static bool has_received_from(const struct store *store, const char *peer_id) {
    EACH_SHELF (shelf, store)
        if (shelf->key.kind == SHELF_RECEIVED && strcmp(shelf->key.node, peer_id) == 0)
            return true;
    return false;
}

static bool has_destination_up(const struct balancer *balancer) {
    for (const struct peer *peer = balancer->peers; peer < balancer->peers + balancer->peer_count; peer++)
        if (!peer->is_self && peer->member.state == FLOWRING_CONNECTED && peer_is_reachable(peer))
            return true;
    return false;
}

static bool explain_no_taker(const struct balancer *balancer, const struct shelf *shelf,
                             struct flowring_error *what) {
    LIST_EACH (queue, &balancer->queues, struct queue, entry)
        if (queue->stored == shelf->queue)
            return has_destination_up(balancer) && queue_describe_no_taker(queue, what);
    return false;
}

static void explain_shelf(const struct balancer *balancer, const struct shelf *shelf,
                          struct flowring_error *what) {
    const char *name = shelf->queue->name;
    const struct peer *peer = balancer_find_peer(balancer, shelf->key.node);
    uint64_t count = shelf->tally.count;
    if (!store_queue_is_open(shelf->queue))
        error_write(what, "queue \"%s\" holds %" PRIu64 " flowfiles, and is not open on this node", name,
                    count);
    else if (shelf->key.kind == SHELF_QUEUED)
        error_write(what, "queue \"%s\" has %" PRIu64 " flowfiles still with its consumers", name, count);
    else if (peer != NULL)
        error_write(what, "queue \"%s\" has %" PRIu64 " flowfiles waiting for %s%s", name, count,
                    peer->member.id, peer_is_reachable(peer) ? "" : ", which is out of reach");
    else if (!explain_no_taker(balancer, shelf, what))
        error_write(what, "queue \"%s\" has %" PRIu64 " flowfiles waiting for %s", name, count,
                    has_destination_up(balancer) ? "room on another node" : "another node to connect");
}

bool balancer_is_offloaded(const struct balancer *balancer, struct flowring_error *what_is_left) {
    const struct store *store = balancer->store;
    const struct shelf *fullest = NULL;
    EACH_SHELF (shelf, store)
        if (shelf->tally.count > (fullest != NULL ? fullest->tally.count : 0))
            fullest = shelf;
    if (fullest != NULL) {
        explain_shelf(balancer, fullest, what_is_left);
        return false;
    }
    if (!list_is_empty(&store->transactions) || balancer->open_output_count > 0)
        return FAIL(what_is_left, false, "a session has puts that are neither committed nor dropped");

    for (const struct peer *peer = balancer->peers; peer < balancer->peers + balancer->peer_count; peer++)
        if (!peer->is_self && !peer->is_settled && peer->member.state != FLOWRING_OFFLOADED &&
            has_received_from(store, peer->member.id))
            return FAIL(what_is_left, false, "waiting for %s to take back what it had not delivered",
                        peer->member.id);
    return store_is_safe(store, store->journal.appended) || FAIL(what_is_left, false, "waiting for the disk");
}
