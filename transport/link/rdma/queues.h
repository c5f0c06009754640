/*
 * The two reliable queue pairs of a channel, and their one queue of completions. The card keeps each in
 * order, and resends what is lost. A queue pair hears only the one that it was connected to.
 */
#pragma once

#include "transport/link/rdma/card.h"

enum lane { FRAME_LANE, PAYLOAD_LANE, LANE_COUNT };
enum direction { OUTWARD, INWARD, DIRECTION_COUNT };

enum { QUEUE_DEPTH = 32 }; /* Of each lane, each way. */

/* Requests of one lane and direction end in the order that they were posted. */
struct flow {
    uint64_t posted_count, done_count;
    uint32_t done_bytes[QUEUE_DEPTH]; /* Of those that were received. */
};

struct queues {
    const struct card *card;
    struct outlet outlet;
    struct ibv_comp_channel *events;
    struct ibv_cq *completions;
    bool is_armed; /* The next completion makes `events` readable. */
    struct ibv_qp *pairs[LANE_COUNT];
    uint32_t first_packet_number;
    struct flow flows[LANE_COUNT][DIRECTION_COUNT];
};

/* All of these fail with a message. After the first, receives may be posted. */
bool queues_create(struct queues *queues, const struct card *card, struct flowring_error *error);
bool queues_connect(struct queues *queues, struct decoder *endpoint, struct flowring_error *error);
bool queues_post(struct queues *queues, enum lane lane, enum direction direction, struct ibv_sge bytes,
                 struct flowring_error *error);

/* Counts what has completed. Returns how many have, or -1. */
int queues_reap(struct queues *queues, struct flowring_error *error);
bool queues_arm(struct queues *queues, struct flowring_error *error);
bool queues_take_event(struct queues *queues, struct flowring_error *error);

/* What the peer's queues_connect() needs. */
void queues_describe(const struct queues *queues, struct encoder *endpoint);

/* The card then touches none of their buffers. Zeroed is allowed. */
void queues_fini(struct queues *queues);
