/* The balancer's turn: moves waiting parcels on, as far as credit allows. */
#include "balancer/internal.h"

static bool is_running(const struct queue *queue) {
    return queue->balancer->store->runtime->failure == FLOWRING_OK;
}

/* If a lane has credit and yet does not take a parcel, that is too large, and must not hold up the rest. */
static bool gets_out_of_the_way(struct queue *queue, struct parcel *parcel) {
    for (struct lane *lane = queue->lanes; lane < queue->lanes + queue->lane_count; lane++)
        if (lane->eligible && lane_has_credit(queue, lane))
            return oversize_divert(queue, lane, parcel);
    return false;
}

static void offer_to_others(struct queue *queue, struct shelf *shelf) {
    for (struct parcel *parcel; is_running(queue) && (parcel = shelf_first(shelf)) != NULL;) {
        struct lane *lane = queue->config.rule.strategy->adopt(queue, parcel);
        if (lane == NULL && gets_out_of_the_way(queue, parcel))
            continue;
        if (lane == NULL)
            return;
        if (shelf != queue->unrouted)
            queue->balancer->store->runtime->counters.flowfiles_rerouted += parcel->count;
        lane_assign(queue, lane, parcel);
    }
}

static void advance(struct queue *queue, struct lane *lane) {
    oversize_take_back(queue, lane);
    for (struct parcel *parcel; is_running(queue) && (parcel = shelf_first(lane->waiting)) != NULL &&
                                lane_has_credit(queue, lane);) {
        if (lane_fits(queue, lane, parcel))
            lane_assign(queue, lane, parcel);
        else if (!oversize_divert(queue, lane, parcel))
            break;
    }
    const struct stream_out *stream = lane_stream(queue, lane);
    queue->balancer->under_way_bytes += stream != NULL ? stream->shelf->tally.bytes : 0;
}

static void dispatch(struct queue *queue) {
    if (queue_route(queue) == NULL)
        return;

    /* Stranded parcels are the oldest, so they get the credit first. */
    LIST_EACH (shelf, &queue->stored->shelves, struct shelf, entry) {
        if (shelf->parcel_count == 0)
            continue;
        if (shelf->key.kind == SHELF_ASSIGNED && shelf->user == NULL)
            release_if_due(queue, shelf);
        if (shelf->key.kind != SHELF_WAITING || (shelf_lane(shelf) != NULL && shelf_lane(shelf)->eligible) ||
            queue->lane_count == 0 || (shelf_is_aside(shelf) && oversize_retry(queue, shelf)))
            continue;
        if (rule_is_keyed(&queue->config.rule))
            reroute_by_key(queue, shelf);
        else
            offer_to_others(queue, shelf);
    }
    for (size_t i = 0; i < queue->lane_count; i++)
        advance(queue, &queue->lanes[i]);
    LIST_EACH (shelf, &queue->stored->shelves, struct shelf, entry)
        if (shelf_is_aside(shelf))
            queue->aside = tally_plus(queue->aside, shelf->tally);
}

static void step_queues(struct balancer *balancer) {
    balancer->under_way_bytes = 0;
    LIST_EACH (queue, &balancer->queues, struct queue, entry) {
        terms_step(queue);
        queue_seek_quorum(queue);
        queue->aside = (struct tally){0, 0};
        stall_step(queue);
        if (store_queue_outbound(queue->stored).count > 0)
            dispatch(queue);
        compression_step(queue);
    }
}

void balancer_step(struct balancer *balancer) {
    forget_step(balancer);
    if (balancer->peer_count > 0) {
        offload_step(balancer);
        step_queues(balancer);
    }
    sorter_step(&balancer->sorter, balancer->store->runtime);
}
