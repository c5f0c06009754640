/* The strategies under which any node will do. */
#include "balancer/internal.h"

/*
 * The load is the flowfiles of the last two seconds or so, and a pause ends it. A round of runs is a 128th of
 * it, so shares stay within 1% of each other, and no target waits for its turn for more than 16 ms.
 */
#define LOAD_MEMORY_NS (2 * SECOND_NS)
#define PAUSE_NS (100 * MILLISECOND_NS)
enum { ROUNDS_PER_LOAD = 128 };

bool lay_out_in_turn(const struct queue *queue, struct route *route) {
    for (size_t i = 0; i < queue->lane_count; i++)
        if (queue->lanes[i].eligible)
            route->targets[route->target_count++] = queue->lanes[i].waiting;
    return true;
}

/* A route's targets come and go as lanes fill, so the turn is kept as a lane and not as a target's index. */
static size_t next_turn(const struct queue *queue, const struct route *route) {
    for (size_t turn = 0; turn < route->target_count; turn++) {
        const struct lane *lane = shelf_lane(route->targets[turn]);
        if (lane != NULL && (size_t)(lane - queue->lanes) >= queue->rotation.turn)
            return turn;
    }
    return 0;
}

/* Each input is shared out by itself, so what the last one left uneven is not made up for. */
static void end_load(struct queue *queue) {
    queue->rotation.load_count = 0;
    for (size_t i = 0; i < queue->lane_count; i++)
        queue->lanes[i].lead = 0;
}

static uint64_t flowfile_bytes_of(struct tally commit) {
    return commit.bytes / MAX(commit.count, 1) + 1;
}

/* The last commit stands for the next. Unless runs would double its batches, exact shares are worth more. */
static uint64_t run_count_for(const struct queue *queue, const struct route *route) {
    const struct rotation *rotation = &queue->rotation;
    struct tally last = rotation->last_commit;
    if (rotation->load_count == 0)
        return 1;
    /* Sessions that are dealing at the same time cannot see each other's runs. */
    uint64_t fair_count = rotation->load_count / ROUNDS_PER_LOAD / route->target_count /
                          (queue->balancer->open_output_count + 1);
    /* A little less than a batch, since sizes vary. */
    uint64_t fitting_count =
        MIN(route->batch_limit.bytes / 8 * 7 / flowfile_bytes_of(last), route->batch_limit.count);
    uint64_t count = MIN(MIN(fair_count, fitting_count), last.count);
    return count * route->target_count >= 2 * last.count ? count : 1;
}

static bool takes_turns(const struct route *route) {
    return route->slots == NULL && route->target_count > 1;
}

void queue_begin_deal(struct queue *queue, const struct route *route, struct deal *deal, uint64_t now_ns) {
    if (now_ns - queue->rotation.dealt_ns > PAUSE_NS)
        end_load(queue);
    for (size_t i = 0; takes_turns(route) && i < route->target_count; i++)
        deal->shares[i] = (struct deal_share){shelf_lane(route->targets[i])->lead, 0};
    deal_begin(deal, route->target_count, next_turn(queue, route),
               takes_turns(route) ? run_count_for(queue, route) : 1);
    deal->flowfile_bytes = flowfile_bytes_of(queue->rotation.last_commit);
}

/* Only the route's lanes are compared, so one that was full or down is owed nothing, and is not flooded
 * later. */
static void note_shares(const struct route *route, const struct deal *deal) {
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < route->target_count; i++) {
        struct lane *lane = shelf_lane(route->targets[i]);
        if (lane == NULL)
            continue;
        lane->lead += deal->shares[i].dealt;
        least = MIN(least, lane->lead);
    }
    for (size_t i = 0; i < route->target_count; i++)
        if (shelf_lane(route->targets[i]) != NULL)
            shelf_lane(route->targets[i])->lead -= least;
}

void queue_end_deal(struct queue *queue, const struct route *route, struct deal *deal, struct tally put,
                    uint64_t now_ns) {
    struct rotation *rotation = &queue->rotation;
    const struct lane *last =
        shelf_lane(route->targets[(deal->turn > 0 ? deal->turn : route->target_count) - 1]);
    if (last != NULL)
        rotation->turn = (size_t)(last - queue->lanes) + 1;
    if (!takes_turns(route) || put.count == 0)
        return;
    deal_end(deal);
    note_shares(route, deal);

    double kept = 1 - (double)MIN(now_ns - rotation->dealt_ns, LOAD_MEMORY_NS) / (double)LOAD_MEMORY_NS;
    rotation->load_count = (uint64_t)((double)rotation->load_count * kept) + put.count;
    rotation->dealt_ns = now_ns;
    rotation->last_commit = put;
}

/* The choice is left until each batch can leave, when the loads are freshest. */
bool lay_out_unrouted(const struct queue *queue, struct route *route) {
    route->targets[route->target_count++] = queue->unrouted;
    return true;
}

struct lane *adopt_in_turn(struct queue *queue, const struct parcel *parcel) {
    for (size_t tries = 0; tries < queue->lane_count; tries++) {
        struct lane *lane = &queue->lanes[queue->adopt_turn++ % queue->lane_count];
        if (lane->eligible && lane_takes(queue, lane, parcel))
            return lane;
    }
    return NULL;
}

struct workload {
    uint64_t bytes;
    uint64_t rate; /* 0 if it is not known. */
};

static struct workload workload_of(const struct queue *queue, size_t node_index) {
    const struct store_queue *stored = queue->stored;
    if (queue->lanes[node_index].peer->is_self)
        return (struct workload){stored->queued->tally.bytes,
                                 store_drain_rate(queue->balancer->store, stored)};

    struct workload workload = {0, 0};
    uint64_t queued_bytes = 0;
    for (size_t i = node_index; i < queue->lane_count; i += queue->node_count) {
        const struct stream_out *stream = lane_stream(queue, &queue->lanes[i]);
        if (stream != NULL) {
            workload.bytes += stream->shelf->tally.bytes;
            workload.rate = MAX(workload.rate, stream->ack.drain_rate);
            queued_bytes = MAX(queued_bytes, stream->ack.queued_bytes);
        }
    }
    workload.bytes += queued_bytes;
    return workload;
}

/* A node that has finished nothing yet is taken to be as fast as the slowest that has. */
static uint64_t assumed_rate(const struct queue *queue) {
    uint64_t slowest = UINT64_MAX;
    for (size_t i = 0; i < queue->node_count; i++) {
        uint64_t rate = workload_of(queue, i).rate;
        if (rate > 0)
            slowest = MIN(slowest, rate);
    }
    return slowest;
}

struct lane *adopt_soonest(struct queue *queue, const struct parcel *parcel) {
    uint64_t unknown_rate = assumed_rate(queue);
    struct lane *best = NULL;
    double best_seconds = 0;

    for (size_t tries = 0; tries < queue->lane_count; tries++) {
        size_t index = (queue->adopt_turn + tries) % queue->lane_count;
        struct lane *lane = &queue->lanes[index];
        if (!lane->eligible || !lane_takes(queue, lane, parcel))
            continue;
        struct workload workload = workload_of(queue, index % queue->node_count);
        double seconds = (double)(workload.bytes + parcel->bytes) /
                         (double)(workload.rate > 0 ? workload.rate : unknown_rate);
        if (best == NULL || seconds < best_seconds) {
            best = lane;
            best_seconds = seconds;
        }
    }
    queue->adopt_turn += best != NULL;
    return best;
}
