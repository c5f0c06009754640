/* The strategies under which any node will do. */
#include "balancer/internal.h"

bool lay_out_in_turn(const struct queue *queue, struct route *route) {
    for (size_t i = 0; i < queue->lane_count; i++)
        if (queue->lanes[i].eligible)
            route->targets[route->target_count++] = queue->lanes[i].waiting;
    return true;
}

/* A route's targets come and go as lanes fill, so the turn is kept as a lane and not as a target's index. */
size_t queue_next_turn(const struct queue *queue, const struct route *route) {
    for (size_t turn = 0; turn < route->target_count; turn++) {
        const struct lane *lane = shelf_lane(route->targets[turn]);
        if (lane != NULL && (size_t)(lane - queue->lanes) >= queue->put_turn)
            return turn;
    }
    return 0;
}

void queue_pass_turn(struct queue *queue, const struct route *route, size_t turn) {
    const struct lane *last = shelf_lane(route->targets[(turn > 0 ? turn : route->target_count) - 1]);
    if (last != NULL)
        queue->put_turn = (size_t)(last - queue->lanes) + 1;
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
