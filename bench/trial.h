/*
 * One measurement. The warm-up and the measured period each start with nothing in flight, and end only
 * when the consumers have counted all that was sent, so no backlog can flatter a rate.
 */
#pragma once

#include "bench/receivers.h"

struct link_name {
    char text[16];
};

/* Everything is of the measured period alone. */
struct trial_outcome {
    uint64_t elapsed_ns;
    uint64_t sent;
    uint64_t sender_cpu_ns;
    struct end_counters sender;
    struct thread_times sender_threads; /* The busiest first, in both. */
    struct thread_times receiver_threads;
    struct received_totals received;
    struct received_totals shares[RECEIVERS_MAX];
    struct receiver_address destinations[RECEIVERS_MAX];
    struct link_name links[RECEIVERS_MAX]; /* What flowring's ran on: "tcp", "tls", "shm" or "rdma". */
    struct link_name link;                 /* That of them all, or "mixed". */
    struct histogram latency_ns;
};

/* Call it with interrupts held and no other thread running. It leaves no child and no directory. */
bool trial_run(const struct trial_plan *plan, struct trial_outcome *outcome, struct flowring_error *error);

static inline double outcome_per_second(const struct trial_outcome *outcome, uint64_t amount) {
    return (double)amount * 1e9 / (double)outcome->elapsed_ns;
}

/* So much time as a part of the period. For processor time, that is cores. */
static inline double outcome_share(const struct trial_outcome *outcome, uint64_t time_ns) {
    return (double)time_ns / (double)outcome->elapsed_ns;
}

/* Processor seconds for each 10^9 bytes of content, of which there must have been some. */
static inline double outcome_seconds_per_gb(const struct trial_outcome *outcome, uint64_t cpu_ns) {
    return (double)cpu_ns / (double)outcome->received.bytes;
}
