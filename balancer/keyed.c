/*
 * The strategies under which a flowfile has one right node. Every sender must find the same one, in
 * every release, so these hashes are part of the protocol.
 */
#include "balancer/internal.h"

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

bool lay_out_by_hash(const struct queue *queue, struct route *route) {
    uint32_t link_count = (uint32_t)(queue->lane_count / queue->node_count);
    if ((route->slots = calloc(SLOT_COUNT, sizeof *route->slots)) == NULL)
        return false;
    for (uint32_t slot = 0; slot < SLOT_COUNT; slot++)
        route->slots[slot] = (uint16_t)winning_lane(queue, slot % link_count, slot);
    for (size_t i = 0; i < queue->lane_count; i++)
        route->targets[route->target_count++] = queue->lanes[i].waiting;

    name_copy(route->attribute_text, queue->config.rule.attribute);
    route->attribute = flowring_text(route->attribute_text);
    route->keys_are_ids = strcmp(route->attribute_text, "uuid") == 0;
    return true;
}

bool lay_out_single(const struct queue *queue, struct route *route) {
    const char *name = queue->stored->name;
    route->targets[route->target_count++] =
        queue->lanes[winning_lane(queue, 0, checksum(name, strlen(name), 0))].waiting;
    return true;
}
