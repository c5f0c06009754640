/*
 * How the other members have opened a queue, as their acks say. One that does not consume it gets no lane,
 * and that is remembered, so that no key waits for it while it is down. One that has another rule is
 * reported, and so is one that has not opened it, but not for as long as a reload or a start takes.
 */
#include "balancer/internal.h"

#include <inttypes.h>

#define GRACE_NS_MAX (5 * SECOND_NS)

static const struct stream_out *first_stream(const struct queue *queue, const struct peer *peer) {
    return peer->links[0] != NULL ? outbound_stream(peer->links[0], queue->stored) : NULL;
}

/* ---- Who consumes ---- */

static struct state_key abstainers_key(const struct queue *queue) {
    return state_key_of(STATE_ABSTAINERS, queue->stored->name);
}

static bool has_abstained(const struct queue *queue, const struct peer *peer) {
    struct decoder ids = decoder_of(store_state(queue->balancer->store, abstainers_key(queue).text));
    while (ids.left > 0)
        if (slice_equal(decode_slice(&ids), flowring_text(peer->member.id)))
            return true;
    return false;
}

bool queue_is_consumed_by(const struct queue *queue, const struct peer *peer) {
    return !peer->member.send_only && !(peer->is_self ? queue->config.abstains : has_abstained(queue, peer));
}

/* A peer that has yet to open the queue says nothing, and is taken to be as it last was. */
static bool abstains(const struct queue *queue, const struct peer *peer) {
    const struct stream_out *stream = first_stream(queue, peer);
    if (stream != NULL && (stream->ack.terms.rule != 0 || stream->ack.intake == INTAKE_OPEN))
        return stream->ack.terms.abstains;
    return has_abstained(queue, peer);
}

static void review_abstainers(struct queue *queue) {
    const struct balancer *balancer = queue->balancer;
    struct state_key key = abstainers_key(queue);
    struct encoder ids = {0};
    for (const struct peer *peer = balancer->peers; peer < balancer->peers + balancer->peer_count; peer++)
        if (!peer->is_self && abstains(queue, peer))
            encode_name(&ids, peer->member.id);
    if (ids.failed) {
        runtime_fail_no_memory(balancer->store->runtime);
    } else if (!slice_equal(encoder_slice(&ids), store_state(balancer->store, key.text))) {
        store_set_state(balancer->store, key.text, (struct flowring_slice){ids.data, ids.size});
        queue_lay_lanes(queue);
    }
    encoder_fini(&ids);
}

/* Sorting needs room on the disk, which a commit that is held back might be the one to free. */
bool queue_is_regaining_order(const struct queue *queue) {
    if (!rule_is_keyed(&queue->config.rule) || queue->lane_count == 0)
        return false;
    LIST_EACH (shelf, &queue->stored->shelves, struct shelf, entry) {
        const struct peer *peer =
            shelf->key.kind == SHELF_WAITING && shelf->user == NULL && shelf->parcel_count > 0
                ? balancer_find_peer(queue->balancer, shelf->key.node)
                : NULL;
        if (peer != NULL && has_abstained(queue, peer))
            return store_has_room(queue->balancer->store, ROOM_FOR_COPY, shelf_first(shelf)->stored_bytes);
    }
    return false;
}

/* ---- Mistakes ---- */

static bool has_lasted(const struct queue *queue, uint64_t since_ns) {
    uint64_t grace_ns = MIN(queue->config.stall_timeout_ns, GRACE_NS_MAX);
    return runtime_reached(queue->balancer->store->runtime, since_ns + grace_ns);
}

static bool is_unopened(const struct stream_out *stream) {
    return stream != NULL && stream->ack.intake == INTAKE_UNOPENED;
}

bool lane_stays_unopened(const struct queue *queue, const struct lane *lane) {
    const struct stream_out *stream = lane_stream(queue, lane);
    return is_unopened(stream) && has_lasted(queue, stream->terms_ns);
}

/* Where any node will do, flowfiles wait for one only if they wait for all. */
static uint64_t count_waiting_for(const struct queue *queue, const struct lane *lane, bool any_is_up) {
    if (rule_is_keyed(&queue->config.rule))
        return lane->eligible ? lane->waiting->tally.count : 0;
    return any_is_up ? 0 : queue->stored->tallies[SHELF_WAITING].count;
}

static bool has_lane_in(const struct queue *queue, enum lane_state state) {
    for (size_t i = 0; i < queue->lane_count; i++)
        if (lane_state(queue, &queue->lanes[i]) == state)
            return true;
    return false;
}

#define UNOPENED "has not opened it; open it there, with consume set to false if it is to get none"

static bool describe_lane(const struct queue *queue, const struct lane *lane, uint64_t count,
                          struct flowring_error *text) {
    const char *why = is_unopened(lane_stream(queue, lane))  ? UNOPENED
                      : lane_state(queue, lane) == LANE_DOWN ? "is not connected"
                                                             : "has no room for more";
    return FAIL(text, true, "queue \"%s\": %" PRIu64 " flowfiles wait for %s, which %s", queue->stored->name,
                count, lane->peer->member.id, why);
}

static bool describe_unopened(const struct queue *queue, struct flowring_error *text) {
    if (queue->stored->tallies[SHELF_WAITING].count == 0)
        return false;
    bool any_is_up = has_lane_in(queue, LANE_OPEN) || has_lane_in(queue, LANE_FULL);
    for (const struct lane *lane = queue->lanes; lane < queue->lanes + queue->lane_count; lane++) {
        uint64_t count = count_waiting_for(queue, lane, any_is_up);
        if (count > 0 && lane_stays_unopened(queue, lane))
            return describe_lane(queue, lane, count, text);
    }
    return false;
}

static bool describe_unready(const struct queue *queue, struct flowring_error *text) {
    for (size_t i = 0; !queue->balancer->has_quorum && i < queue->lane_count; i++)
        if (queue->balancer->config.min_nodes > 1 && lane_stays_unopened(queue, &queue->lanes[i]))
            return FAIL(text, true, "queue \"%s\": puts wait until %zu members are ready, and %s " UNOPENED,
                        queue->stored->name, (size_t)queue->balancer->config.min_nodes,
                        queue->lanes[i].peer->member.id);
    return false;
}

static bool describe_unconsumed(const struct queue *queue, struct flowring_error *text) {
    uint64_t waiting_count = queue->stored->tallies[SHELF_WAITING].count;
    return queue->lane_count == 0 && waiting_count > 0 &&
           FAIL(text, true, "queue \"%s\": %" PRIu64 " flowfiles wait for a member that consumes it",
                queue->stored->name, waiting_count);
}

/* A node that only sends may well start before the others, but one that a member abstains from is a mistake.
 */
static bool stays_unconsumed(const struct queue *queue) {
    return queue->lane_count == 0 && has_lasted(queue, queue->laid_ns) &&
           (queue->config.abstains ||
            store_state(queue->balancer->store, abstainers_key(queue).text).size > 0);
}

bool queue_describe_no_taker(const struct queue *queue, struct flowring_error *text) {
    if (has_lane_in(queue, LANE_OPEN) || has_lane_in(queue, LANE_FULL))
        return false;
    for (const struct lane *lane = queue->lanes; lane < queue->lanes + queue->lane_count; lane++)
        if (is_unopened(lane_stream(queue, lane)))
            return describe_lane(queue, lane, queue->stored->tallies[SHELF_WAITING].count, text);
    return describe_unconsumed(queue, text);
}

static bool describe_other_rule(const struct queue *queue, struct flowring_error *text) {
    const struct balancer *balancer = queue->balancer;
    const struct rule *rule = &queue->config.rule;
    for (const struct peer *peer = balancer->peers; peer < balancer->peers + balancer->peer_count; peer++) {
        const struct stream_out *stream = first_stream(queue, peer);
        uint64_t code = stream != NULL && stream->ack.intake < INTAKE_PAUSED ? stream->ack.terms.rule : 0;
        if (code == 0 || code == queue->stored->terms.rule)
            continue;
        uint64_t reruled_ns = MAX(stream->reruled_ns, queue->reruled_ns);
        if (reruled_ns != 0 && !has_lasted(queue, reruled_ns))
            continue;
        const char *other = rule_code_strategy(code);
        return FAIL(text, true,
                    "queue \"%s\": this node has opened it with the strategy %s, but %s with %s%s, so they "
                    "disagree on where a flowfile belongs; give every node the same",
                    queue->stored->name, rule_format(rule).text, peer->member.id, other,
                    strcmp(other, rule->strategy->name) == 0 ? " by another attribute" : "");
    }
    return false;
}

static bool describe_mistake(const struct queue *queue, struct flowring_error *text) {
    return queue->balancer->state == FLOWRING_CONNECTED &&
           (describe_other_rule(queue, text) || describe_unopened(queue, text) ||
            describe_unready(queue, text) || (stays_unconsumed(queue) && describe_unconsumed(queue, text)));
}

bool balancer_describe_mistake(const struct balancer *balancer, struct flowring_error *text) {
    LIST_EACH (queue, &balancer->queues, struct queue, entry)
        if (queue->has_told_mistake && describe_mistake(queue, text))
            return true;
    return false;
}

bool queue_describe_wait(const struct queue *queue, struct flowring_error *text) {
    const struct lane *worst = NULL;
    uint64_t worst_count = 0;
    bool any_is_open = has_lane_in(queue, LANE_OPEN);
    if (!store_queue_is_open(queue->stored))
        return false;
    if (describe_unready(queue, text) || describe_unconsumed(queue, text))
        return true;
    for (const struct lane *lane = queue->lanes; lane < queue->lanes + queue->lane_count; lane++) {
        uint64_t count =
            lane_state(queue, lane) != LANE_OPEN ? count_waiting_for(queue, lane, any_is_open) : 0;
        worst = count > worst_count ? lane : worst;
        worst_count = MAX(count, worst_count);
    }
    return worst != NULL && describe_lane(queue, worst, worst_count, text);
}

void terms_step(struct queue *queue) {
    struct runtime *runtime = queue->balancer->store->runtime;
    struct flowring_error mistake;
    if (queue->stored->has_peer_news && runtime->failure == FLOWRING_OK)
        review_abstainers(queue);
    queue->stored->has_peer_news = false;
    /* It may hold some from before, or that were on their way. */
    if (queue->config.abstains && queue->stored->queued->parcel_count > 0)
        runtime->counters.flowfiles_handed_on += reroute_unheld(queue);

    bool has_mistake = describe_mistake(queue, queue->has_told_mistake ? NULL : &mistake);
    if (has_mistake && !queue->has_told_mistake)
        RUNTIME_BULLETIN(runtime, "%s", mistake.message);
    queue->has_told_mistake = has_mistake;
}
