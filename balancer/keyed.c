/*
 * The strategies under which a flowfile has one right node. Every sender must find the same one, in
 * every release, so these hashes are part of the protocol.
 */
#include "balancer/internal.h"
#include "balancer/slot.h"

/* Rendezvous hashing: a node that comes or goes changes only the contests that it wins. */
static size_t winning_lane(const struct queue *queue, uint32_t link_index, uint64_t contest) {
    size_t winner = SIZE_MAX;
    uint64_t best_score = 0;
    for (size_t i = link_index * queue->node_count; i < (link_index + 1) * queue->node_count; i++) {
        const char *id = queue->lanes[i].peer->member.id;
        uint64_t score = checksum(id, strlen(id), contest);
        if (queue->lanes[i].eligible && (winner == SIZE_MAX || score > best_score)) {
            winner = i;
            best_score = score;
        }
    }
    return winner;
}

/* Every key goes to the first target, until the slots say otherwise. */
static bool add_slots(const struct queue *queue, struct route *route) {
    name_copy(route->attribute_text, queue->config.rule.attribute);
    route->attribute = flowring_text(route->attribute_text);
    return (route->slots = calloc(SLOT_COUNT, sizeof *route->slots)) != NULL;
}

bool lay_out_by_hash(const struct queue *queue, struct route *route) {
    uint32_t link_count = (uint32_t)(queue->lane_count / queue->node_count);
    if (!add_slots(queue, route))
        return false;
    for (uint32_t slot = 0; slot < SLOT_COUNT; slot++)
        route->slots[slot] = (uint16_t)winning_lane(queue, slot % link_count, slot);
    for (size_t i = 0; i < queue->lane_count; i++)
        route->targets[route->target_count++] = queue->lanes[i].waiting;
    route->keys_are_ids =
        !queue->config.rule.strategy->names_nodes && strcmp(route->attribute_text, "uuid") == 0;
    return true;
}

/* What is meant for a member that is leaving or lost goes where its id would as a key. */
bool lay_out_by_node(const struct queue *queue, struct route *route) {
    const struct balancer *balancer = queue->balancer;
    if (!(queue->lane_count > 0 ? lay_out_by_hash(queue, route)
                                : add_slots(queue, route) && lay_out_unrouted(queue, route)) ||
        (route->addressees = calloc(balancer->peer_count + 1, sizeof *route->addressees)) == NULL)
        return false;
    size_t lane = 0; /* Peers and lanes are in the same order. */
    for (const struct peer *peer = balancer->peers; peer < balancer->peers + balancer->peer_count; peer++) {
        if (!queue_is_consumed_by(queue, peer))
            continue;
        struct addressee *addressee = &route->addressees[route->addressee_count++];
        name_copy(addressee->id, peer->member.id);
        addressee->target = route->slots[slot_of_key(flowring_text(addressee->id))];
        if (lane < queue->node_count && queue->lanes[lane].peer == peer && queue->lanes[lane++].eligible)
            addressee->target = lane - 1;
    }
    return true;
}

bool lay_out_single(const struct queue *queue, struct route *route) {
    const char *name = queue->stored->name;
    route->targets[route->target_count++] =
        queue->lanes[winning_lane(queue, 0, checksum(name, strlen(name), 0))].waiting;
    return true;
}

static int by_id(const void *id, const void *addressee) {
    return slice_compare(*(const struct flowring_slice *)id, flowring_text(addressee));
}

const struct addressee *route_find_addressee(const struct route *route, struct flowring_slice id) {
    return bsearch(&id, route->addressees, route->addressee_count, sizeof *route->addressees, by_id);
}

size_t route_target(const struct route *route, struct flowring_slice key) {
    const struct addressee *named = route->addressees != NULL ? route_find_addressee(route, key) : NULL;
    return named != NULL ? named->target : route->slots[slot_of_key(key)];
}
