/* What the files of the balancer share. */
#pragma once

#include "balancer/balancer.h"

/* lane.c */
enum lane_state { LANE_DOWN, LANE_FULL, LANE_OPEN };

const struct stream_out *lane_stream(const struct queue *queue, const struct lane *lane);
enum lane_state lane_state(const struct queue *queue, const struct lane *lane);
bool lane_is_lost(const struct queue *queue, const struct lane *lane);
bool lane_has_credit(const struct queue *queue, const struct lane *lane);
bool lane_fits(const struct queue *queue, const struct lane *lane, const struct parcel *parcel);
bool lane_takes(const struct queue *queue, const struct lane *lane, const struct parcel *parcel); /* Both. */
void lane_assign(struct queue *queue, struct lane *lane, struct parcel *parcel);

/* forget.c */
void forget_step(struct balancer *balancer);

/* offload.c */
void offload_step(struct balancer *balancer);

/* oversize.c */
bool shelf_is_aside(const struct shelf *shelf);
/* For a parcel that does not fit the lane. Returns false if it must wait. */
bool oversize_divert(struct queue *queue, struct lane *lane, struct parcel *parcel);
/* Returns false if the lane that it was set aside from is no longer its way. */
bool oversize_retry(struct queue *queue, struct shelf *aside);
void oversize_take_back(struct queue *queue, struct lane *lane);

/* queue.c */
static inline uint64_t queue_waiting_bytes(const struct queue *queue) {
    return tally_minus(queue->stored->tallies[SHELF_WAITING], queue->aside).bytes;
}

static inline struct tally queue_outbound(const struct queue *queue) {
    return tally_minus(store_queue_outbound(queue->stored), queue->aside);
}

void queue_lay_lanes(struct queue *queue);
bool queue_seek_quorum(struct queue *queue);

/* reroute.c */
void reroute_by_key(struct queue *queue, struct shelf *shelf);
/* Gives up some of the queued flowfiles that no consumer holds, and returns how many. */
uint64_t reroute_unheld(struct queue *queue);
void release_if_due(struct queue *queue, struct shelf *assigned);

/* spread.c */
bool lay_out_in_turn(const struct queue *queue, struct route *route);
bool lay_out_unrouted(const struct queue *queue, struct route *route);
struct lane *adopt_in_turn(struct queue *queue, const struct parcel *parcel);
struct lane *adopt_soonest(struct queue *queue, const struct parcel *parcel);

/* stall.c */
void stall_step(struct queue *queue);
enum consumers lane_consumers(const struct queue *queue, const struct lane *lane);
bool queue_works_anywhere(const struct queue *queue);

/* terms.c */
void terms_step(struct queue *queue);
bool queue_is_consumed_by(const struct queue *queue, const struct peer *peer);
/* Whether flowfiles that were meant for a peer which does not consume have yet to go ahead of later ones. */
bool queue_is_regaining_order(const struct queue *queue);
/* Whether its flowfiles wait because no member takes the queue at all, and if so why. */
bool queue_describe_no_taker(const struct queue *queue, struct flowring_error *text);
bool lane_stays_unopened(const struct queue *queue, const struct lane *lane);

/* keyed.c */
bool lay_out_by_hash(const struct queue *queue, struct route *route);
bool lay_out_by_node(const struct queue *queue, struct route *route);
bool lay_out_single(const struct queue *queue, struct route *route);

/* compression.c */
void compression_step(struct queue *queue);
