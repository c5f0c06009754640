/* Has the store forget, now and then, the queues that are closed and the nodes that have left. */
#include "balancer/internal.h"

/* A queue that is closed for a reload, or not yet open after a start, keeps its streams for so long. */
#define IDLE_NS_MAX (3 * SECOND_NS)

enum { REVIEWS_PER_TIMEOUT = 3 };

static bool has_left(const struct balancer *balancer, const char *id) {
    const struct peer *peer = balancer_find_peer(balancer, id);
    return peer == NULL || peer->member.state == FLOWRING_REMOVED;
}

/* A list of members may lack a node that has just joined, unless it came well after the stream was used. */
static void end_streams_of_former_members(struct balancer *balancer, uint64_t timeout_ns) {
    EACH_SHELF (shelf, balancer->store)
        if (shelf->key.kind >= SHELF_ASSIGNED && shelf->user == NULL && has_left(balancer, shelf->key.node) &&
            balancer->members_heard_ns > shelf->detached_ns + timeout_ns)
            shelf_end_by(shelf, balancer->store->runtime->now_ns + timeout_ns);
}

/* Only a turn that falls between two reviews schedules the next, so an idle node is not woken for them. */
void forget_step(struct balancer *balancer) {
    struct runtime *runtime = balancer->store->runtime;
    uint64_t timeout_ns = network_config(balancer->network)->timeout_ns;
    uint64_t idle_ns = MIN(timeout_ns, IDLE_NS_MAX);
    if (runtime->failure != FLOWRING_OK || !runtime_reached(runtime, balancer->review_ns))
        return;
    balancer->review_ns = runtime->now_ns + idle_ns / REVIEWS_PER_TIMEOUT;
    if (balancer->peer_count > 0)
        end_streams_of_former_members(balancer, timeout_ns);
    if (store_forget(balancer->store, idle_ns))
        runtime_wake_at(runtime, balancer->review_ns);
}
