/* One way to one node, whether that is a link or this node's own queue. */
#include "balancer/internal.h"

const struct stream_out *lane_stream(const struct queue *queue, const struct lane *lane) {
    const struct outbound *outbound = lane->peer->links[lane->link_index];
    return outbound != NULL ? outbound_stream(outbound, queue->stored) : NULL;
}

/*
 * A lane behind a slow link would use up the outbound room that all lanes share, so it counts as full at
 * three quarters of that. With credit it is not, since what waits is about to leave.
 */
static bool is_clogged(const struct queue *queue, const struct lane *lane, const struct stream_out *stream) {
    const struct tally *limit = &queue->config.limit;
    return !stream_has_credit(stream) &&
           !tally_is_below(lane->waiting->tally,
                           (struct tally){limit->count - limit->count / 4, limit->bytes - limit->bytes / 4});
}

enum lane_state lane_state(const struct queue *queue, const struct lane *lane) {
    if (lane->peer->member.state != FLOWRING_CONNECTED)
        return LANE_DOWN;
    if (lane->peer->is_self)
        return lane_has_credit(queue, lane) ? LANE_OPEN : LANE_FULL;
    const struct stream_out *stream = lane_stream(queue, lane);
    if (stream == NULL || stream->ack.intake != INTAKE_OPEN)
        return LANE_DOWN;
    return stream->ack.credit_bytes == 0 || is_clogged(queue, lane, stream) ? LANE_FULL : LANE_OPEN;
}

/* A lane is also down while it first connects, which is no reason to give up on it. */
bool lane_is_lost(const struct queue *queue, const struct lane *lane) {
    const struct outbound *outbound = lane->peer->links[lane->link_index];
    return lane->peer->member.state == FLOWRING_DISCONNECTED ||
           (outbound != NULL && outbound_has_failed(outbound)) || lane_stays_unopened(queue, lane);
}

bool lane_has_credit(const struct queue *queue, const struct lane *lane) {
    if (lane->peer->member.state != FLOWRING_CONNECTED)
        return false;
    if (lane->peer->is_self)
        return tally_is_below(queue->stored->queued->tally, queue->config.limit);
    const struct stream_out *stream = lane_stream(queue, lane);
    return stream != NULL && stream_has_credit(stream);
}

bool lane_fits(const struct queue *queue, const struct lane *lane, const struct parcel *parcel) {
    const struct stream_out *stream = lane_stream(queue, lane);
    return stream == NULL || stream->ack.parcel_bytes_max == 0 ||
           parcel->stored_bytes <= stream->ack.parcel_bytes_max;
}

bool lane_takes(const struct queue *queue, const struct lane *lane, const struct parcel *parcel) {
    return lane_has_credit(queue, lane) && lane_fits(queue, lane, parcel);
}

void lane_assign(struct queue *queue, struct lane *lane, struct parcel *parcel) {
    ASSERT(lane_has_credit(queue, lane), "only batches within the receiver's credit are assigned");
    struct shelf *shelf = lane->peer->is_self ? queue->stored->queued : lane_stream(queue, lane)->shelf;
    queue->balancer->store->runtime->counters.flowfiles_queued += lane->peer->is_self ? parcel->count : 0;
    store_place(queue->balancer->store, parcel, shelf, 0);
}
