/* A queue's lanes, its route and its gate. */
#include "balancer/internal.h"

/* How much may wait for working links before producers give way. */
#define AHEAD_BYTES (8 * MIB)
#define HOT_AHEAD_BYTES MIB /* With no disk and no distance, what matters is staying in the cache. */

static void route_free(struct route *route) {
    free(route->slots);
    free(route->addressees);
    free(route);
}

void route_release(struct route *route) {
    if (route == NULL || --route->references > 0)
        return;
    for (size_t i = 0; i < route->target_count; i++)
        route->targets[i]->pin_count--;
    route_free(route);
}

static void forget_route(struct queue *queue) {
    route_release(queue->route);
    queue->route = NULL;
}

static void forget_lanes(struct queue *queue) {
    for (size_t i = 0; i < queue->lane_count; i++)
        shelf_detach(queue->balancer->store, queue->lanes[i].waiting);
    free(queue->lanes);
    queue->lanes = NULL;
    queue->lane_count = queue->node_count = 0;
    queue->leaves_machine = false;
    forget_route(queue);
}

void queue_init(struct queue *queue, struct balancer *balancer, struct store_queue *stored) {
    *queue = (struct queue){.balancer = balancer, .stored = stored, .behind_since_ns = NEVER};
    bool has_stream = store_give_stream(balancer->store, stored);
    ASSERT(has_stream);
    queue->unrouted = store_shelf(balancer->store, stored, &(struct shelf_key){.kind = SHELF_WAITING});
    if (queue->unrouted != NULL)
        queue->unrouted->pin_count++;
    list_append(&balancer->queues, &queue->entry);
}

void queue_fini(struct queue *queue) {
    forget_lanes(queue);
    if (queue->unrouted != NULL)
        queue->unrouted->pin_count--;
    queue->unrouted = NULL;
    list_remove(&queue->entry);
}

void queue_close(struct queue *queue) {
    queue_fini(queue);
    store_queue_close(&queue->stored);
    runtime_wake(queue->balancer->store->runtime);
}

void queue_configure(struct queue *queue, const struct queue_config *config) {
    struct io *io = queue->balancer->store->runtime->io;
    struct terms terms = {rule_code(&config->rule), config->abstains};
    /* No consumer could have served it. */
    if (!store_queue_is_open(queue->stored) || queue->stored->terms.abstains)
        queue->stored->unserved_ns = io->system->now_ns(io);
    if (queue->stored->terms.rule != 0 && terms.rule != queue->stored->terms.rule)
        queue->reruled_ns = io->system->now_ns(io);
    queue->config = *config;
    store_queue_open(queue->stored, config->limit);
    queue->stored->terms = terms;
    queue->stored->has_peer_news = true;
    queue_lay_lanes(queue);
}

/* ---- Lanes ---- */

/* Shelves carry the rule that filled them, so that those of an earlier rule are noticed and sorted again. */
static struct flowring_id rule_tag(const struct queue *queue) {
    const struct rule *rule = &queue->config.rule;
    uint64_t strategy = checksum(rule->strategy->name, strlen(rule->strategy->name), 0);
    return (struct flowring_id){checksum(rule->attribute, strlen(rule->attribute), strategy),
                                queue->balancer->config.links_per_peer};
}

static bool stays_here(const struct queue *queue) {
    return queue->config.rule.strategy->stays_here && !state_is_leaving(queue->balancer->state);
}

static bool is_destination(const struct queue *queue, const struct peer *peer) {
    return stays_here(queue) ? peer->is_self
                             : queue_is_consumed_by(queue, peer) && !state_is_leaving(peer->member.state);
}

void queue_lay_lanes(struct queue *queue) {
    const struct balancer *balancer = queue->balancer;
    uint32_t link_count = balancer->config.links_per_peer;
    forget_lanes(queue);
    queue->laid_ns = balancer->store->runtime->io->system->now_ns(balancer->store->runtime->io);
    runtime_wake(balancer->store->runtime);
    if (balancer->peer_count == 0 ||
        (queue->lanes = runtime_allocate(balancer->store->runtime,
                                         balancer->peer_count * link_count * sizeof *queue->lanes)) == NULL)
        return;

    for (uint32_t link_index = 0; link_index < link_count; link_index++) {
        queue->node_count = 0;
        for (struct peer *peer = balancer->peers; peer < balancer->peers + balancer->peer_count; peer++) {
            if (!is_destination(queue, peer))
                continue;
            struct shelf_key key = shelf_key_of(SHELF_WAITING, peer->member.id, rule_tag(queue), link_index);
            struct lane *lane = &queue->lanes[queue->lane_count];
            *lane =
                (struct lane){peer, link_index, .waiting = store_shelf(balancer->store, queue->stored, &key)};
            if (lane->waiting == NULL)
                return;
            shelf_attach(lane->waiting, lane);
            queue->lane_count++;
            queue->node_count++;
            queue->leaves_machine |= !peer->is_self && !address_is_loopback(&peer->member.address);
        }
    }
}

/* ---- The route ---- */

/* With no other node to choose, a commit goes straight to the consumers, within the queue's own limit. */
static bool is_direct(const struct queue *queue) {
    return stays_here(queue) || (queue->lanes != NULL && queue->node_count == 1 &&
                                 queue->lanes[0].peer->is_self && !queue->config.rule.strategy->names_nodes);
}

static bool would_be_eligible(const struct queue *queue, const struct lane *lane) {
    if (!rule_is_keyed(&queue->config.rule))
        return lane_state(queue, lane) == LANE_OPEN &&
               (lane_consumers(queue, lane) != CONSUMERS_STALLED || !queue_works_anywhere(queue));
    if (queue->config.when_down == WHEN_DOWN_WAIT || !lane_is_lost(queue, lane))
        return true;

    /* If all are lost, keys might as well wait for their owners. */
    const struct lane *rivals = &queue->lanes[lane->link_index * queue->node_count];
    for (size_t i = 0; i < queue->node_count; i++)
        if (!lane_is_lost(queue, &rivals[i]))
            return false;
    return true;
}

static struct route *route_create(const struct queue *queue, bool any_eligible) {
    const struct store *store = queue->balancer->store;
    struct route *route =
        runtime_allocate(store->runtime, sizeof *route + (queue->lane_count + 1) * sizeof(struct shelf *));
    if (route == NULL)
        return NULL;
    route->references = 1;
    route->batch_limit = store_batch_limit(store, queue->stored);

    const struct strategy *strategy = queue->config.rule.strategy;
    bool has_choice = any_eligible || strategy->names_nodes;
    if (is_direct(queue)) {
        route->targets[route->target_count++] = queue->stored->queued;
    } else if (!(has_choice ? strategy->lay_out : lay_out_unrouted)(queue, route)) {
        runtime_fail_no_memory(store->runtime);
        route_free(route);
        return NULL;
    }
    for (size_t i = 0; i < route->target_count; i++)
        route->targets[i]->pin_count++;
    return route;
}

struct route *queue_route(struct queue *queue) {
    bool any_eligible = false;
    if (queue->balancer->store->runtime->failure != FLOWRING_OK)
        return NULL;
    for (struct lane *lane = queue->lanes; lane != NULL && lane < queue->lanes + queue->lane_count; lane++) {
        bool eligible = would_be_eligible(queue, lane);
        if (eligible != lane->eligible)
            forget_route(queue);
        lane->eligible = eligible;
        any_eligible |= eligible;
    }
    if (queue->route == NULL)
        queue->route = route_create(queue, any_eligible);
    return queue->route;
}

/* ---- The gate ---- */

static bool is_ready(const struct queue *queue, const struct peer *peer) {
    if (peer->member.state != FLOWRING_CONNECTED)
        return false;
    if (peer->is_self || peer->member.send_only)
        return true;
    for (uint32_t i = 0; i < queue->balancer->config.links_per_peer; i++) {
        const struct stream_out *stream = outbound_stream(peer->links[i], queue->stored);
        if (stream == NULL || (stream->ack.intake != INTAKE_OPEN && !stream->ack.terms.abstains))
            return false;
    }
    return true;
}

/* A connected peer whose links have not failed is about to open them. */
static bool is_about_to_be_ready(const struct queue *queue, const struct peer *peer) {
    return peer->member.state == FLOWRING_CONNECTED && !is_ready(queue, peer) &&
           !outbound_has_failed(peer->links[0]);
}

uint64_t queue_opening_count(const struct queue *queue) {
    uint64_t count = 0;
    for (size_t i = 0; i < queue->node_count; i++)
        count += is_about_to_be_ready(queue, queue->lanes[i].peer);
    return count;
}

/* A node that joins a cluster which is already at work does not wait for those that have gone since. */
bool queue_seek_quorum(struct queue *queue) {
    struct balancer *balancer = queue->balancer;
    if (balancer->has_quorum)
        return true;
    size_t ready_count = balancer->peer_count == 0;
    bool joins_late = balancer->quorum_of_peers >= balancer->config.min_nodes;
    for (size_t i = 0; i < balancer->peer_count; i++) {
        /* One that is taken over cannot be ready before the others have made room for its flowfiles. */
        ready_count += is_ready(queue, &balancer->peers[i]) ||
                       balancer->peers[i].member.plan.takeover != FLOWRING_TAKEOVER_NONE;
        joins_late &= !is_about_to_be_ready(queue, &balancer->peers[i]);
    }
    return balancer->has_quorum = joins_late || ready_count >= balancer->config.min_nodes;
}

bool queue_admits(struct queue *queue, bool also_takes) {
    struct tally held = is_direct(queue) ? queue->stored->queued->tally : queue_outbound(queue);
    return queue->balancer->state == FLOWRING_CONNECTED && queue_seek_quorum(queue) &&
           (queue->balancer->peer_count > 0 || is_direct(queue)) && !queue_is_regaining_order(queue) &&
           (also_takes || tally_is_below(tally_plus(held, queue->stored->prepared), queue->config.limit));
}

bool queue_is_ahead(const struct queue *queue) {
    const struct balancer *balancer = queue->balancer;
    const struct tally *own = queue->stored->tallies;
    uint64_t others_bytes =
        balancer->under_way_bytes - MIN(balancer->under_way_bytes, own[SHELF_ASSIGNED].bytes);
    bool is_hot = journal_is_in_memory(&balancer->store->journal) && !queue->leaves_machine;

    /* Each queue has windows of its own, so those of many must count for something. */
    if (queue_waiting_bytes(queue) + others_bytes / 3 < (is_hot ? HOT_AHEAD_BYTES : AHEAD_BYTES))
        return false;
    for (const struct lane *lane = queue->lanes; lane < queue->lanes + queue->lane_count; lane++)
        if (lane_state(queue, lane) != LANE_OPEN)
            return false;
    return queue->lane_count > 0;
}

uint64_t queue_in_doubt_count(const struct queue *queue) {
    uint64_t count = 0;
    LIST_EACH (shelf, &queue->stored->shelves, struct shelf, entry)
        if (shelf->key.kind == SHELF_ASSIGNED && shelf->user == NULL)
            count += shelf->tally.count;
    return count;
}
