/* Who the members are, and a link or several to each that can be a destination. */
#include "balancer/internal.h"

static void set_state(struct balancer *balancer, enum flowring_node_state state) {
    balancer->state = state;
    network_set_intake(balancer->network, state == FLOWRING_CONNECTED ? INTAKE_OPEN
                                          : state_is_leaving(state)   ? INTAKE_FINAL
                                                                      : INTAKE_PAUSED);
}

void balancer_init(struct balancer *balancer, struct network *network, const struct balancer_config *config) {
    *balancer = (struct balancer){
        .store = network->store, .network = network, .config = *config, .members_heard_ns = NEVER};
    list_init(&balancer->queues);
    set_state(balancer, config->state);
}

void balancer_fini(struct balancer *balancer) {
    sorter_fini(&balancer->sorter, balancer->store->runtime);
    free(balancer->peers);
}

struct peer *balancer_find_peer(const struct balancer *balancer, const char *id) {
    return balancer->peer_count == 0
               ? NULL
               : bsearch(id, balancer->peers, balancer->peer_count, sizeof *balancer->peers, by_name);
}

const char *flowring_node_state_name(enum flowring_node_state state) {
    static const char *const names[] = {"connected",  "connecting", "disconnected",
                                        "offloading", "offloaded",  "removed"};
    return (size_t)state < COUNT_OF(names) ? names[state] : "unknown";
}

bool peer_is_reachable(const struct peer *peer) {
    for (size_t i = 0; i < LINK_COUNT_MAX; i++)
        if (peer->links[i] != NULL && !outbound_is_reachable(peer->links[i]))
            return false;
    return peer->is_self || peer->links[0] != NULL;
}

/* What is in doubt can be settled only on the link that it was assigned to, even if settings have changed. */
static uint32_t links_needed(const struct balancer *balancer, const struct peer *peer) {
    bool needs_settling = peer->member.state == FLOWRING_OFFLOADING;
    bool may_receive = !peer->member.send_only && peer->member.state != FLOWRING_OFFLOADED;
    uint32_t count = may_receive || needs_settling ? balancer->config.links_per_peer : 0;
    EACH_SHELF (shelf, balancer->store)
        if (shelf->key.kind == SHELF_ASSIGNED && shelf->parcel_count > 0 &&
            strcmp(shelf->key.node, peer->member.id) == 0)
            count = MAX(count, shelf->key.link_index + 1);
    return peer->is_self ? 0 : MIN(count, LINK_COUNT_MAX);
}

/* Dials the links that it did not have before. Returns false without memory. */
static bool dial_new_links(struct balancer *balancer, struct peer *peer) {
    const struct peer *old = balancer_find_peer(balancer, peer->member.id);
    for (uint32_t i = 0, count = links_needed(balancer, peer); i < count; i++)
        if ((old == NULL || old->links[i] == NULL) &&
            (peer->links[i] = network_dial(balancer->network, peer->member.id, i, &peer->member.address)) ==
                NULL)
            return false;
    return true;
}

/* Leaves `old` with those that are no longer needed. */
static void take_over_links(const struct balancer *balancer, struct peer *peer, struct peer *old) {
    for (uint32_t i = 0, count = links_needed(balancer, peer); i < count; i++) {
        struct outbound *kept = old->links[i];
        if (kept == NULL)
            continue;
        outbound_set_address(kept, &peer->member.address);
        if (old->member.state != peer->member.state)
            outbound_retry_now(kept);
        peer->links[i] = kept;
        old->links[i] = NULL;
    }
}

void balancer_set_members(struct balancer *balancer, const struct member *members, size_t count) {
    struct runtime *runtime = balancer->store->runtime;
    struct peer *peers = runtime_allocate(runtime, count * sizeof *peers);
    if (peers == NULL)
        return;
    for (size_t i = 0; i < count; i++)
        peers[i] =
            (struct peer){.member = members[i],
                          .is_self = strcmp(members[i].id, network_config(balancer->network)->node_id) == 0};
    qsort(peers, count, sizeof *peers, by_name);

    /* Dialling can fail, so it comes first: even a node that has stopped must have a link for every peer. */
    for (struct peer *peer = peers; peer < peers + count; peer++) {
        if (!dial_new_links(balancer, peer)) {
            free(peers);
            return;
        }
    }
    for (struct peer *peer = peers; peer < peers + count; peer++) {
        struct peer *old = balancer_find_peer(balancer, peer->member.id);
        if (old == NULL && !peer->is_self)
            runtime_post(runtime, FLOWRING_EVENT_MEMBERS, "%s is a member", peer->member.id);
        if (old != NULL && old->member.state != peer->member.state && !peer->is_self)
            runtime_post(runtime, FLOWRING_EVENT_MEMBERS, "%s is %s", peer->member.id,
                         flowring_node_state_name(peer->member.state));
        if (peer->is_self)
            set_state(balancer, peer->member.state);
        peer->is_settled = old != NULL && old->is_settled;
        if (old != NULL)
            take_over_links(balancer, peer, old);
    }
    for (size_t i = 0; i < balancer->peer_count; i++) {
        const struct peer *old = &balancer->peers[i];
        if (bsearch(old, peers, count, sizeof *peers, by_name) == NULL)
            runtime_post(runtime, FLOWRING_EVENT_MEMBERS, "%s is no longer a member", old->member.id);
        for (size_t link_index = 0; link_index < LINK_COUNT_MAX; link_index++)
            if (old->links[link_index] != NULL)
                outbound_abandon(old->links[link_index]);
    }

    free(balancer->peers);
    balancer->peers = peers;
    balancer->peer_count = count;
    LIST_EACH (queue, &balancer->queues, struct queue, entry)
        queue_lay_lanes(queue);
    runtime_wake(runtime);
}
