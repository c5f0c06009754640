/* The sender's connections to its receivers, which are its children or servers on other machines. */
#pragma once

#include "bench/histogram.h"
#include "bench/peer.h"
#include "bench/second_copy.h"
#include "bench/thread_times.h"
#include "bench/trial_dir.h"
#include "node/program/base/child.h"

struct received_totals {
    uint64_t flowfiles;
    uint64_t bytes;
    uint64_t cpu_ns;
    uint64_t lock_held_ns; /* Only receivers_count_costs() fills it in. */
};

struct receiver_handle {
    struct child child; /* Unused for a server. */
    struct control control;
    bool owes_answer;
    struct received_totals totals; /* Since it opened, as of the last receivers_count(). */
    enum copy_stage copy_stage;    /* Likewise. */
};

struct receiver_set {
    const struct trial_plan *plan;
    struct histogram *latency_ns;   /* Where samples go, whenever the sender listens. */
    struct thread_times threads;    /* Of them all, between the last two calls of receivers_count_costs(). */
    struct second_copy sender_copy; /* It is checked whenever theirs are, and while they keep silent. */
    size_t count;
    struct receiver_address destinations[RECEIVERS_MAX];
    struct receiver_handle entries[RECEIVERS_MAX];
};

/*
 * Starts or dials the receivers, and waits until they listen. It forks, so no other thread may be running.
 * The sender starts as zeros, and is closed even if this fails.
 */
bool receivers_open(struct receiver_set *receivers, const struct trial_plan *plan, struct trial_dir *dir,
                    struct histogram *latency_ns, struct flowring_error *error);

/* Hangs up. If `gently`, it waits for the receivers to clear away, and fails if a child did not end well. */
bool receivers_close(struct receiver_set *receivers, bool gently, struct flowring_error *error);

/* Sends one receiver an order about second copies, and takes that over. */
bool receivers_order(struct receiver_set *receivers, size_t index, json_t *order,
                     struct flowring_error *error);

/* Takes in samples until the deadline. Fails as soon as a receiver does. */
bool receivers_listen(struct receiver_set *receivers, uint64_t deadline_ns, struct flowring_error *error);

/* Brings every entry's totals up to date, and gives the sum of their flowfiles. */
bool receivers_count(struct receiver_set *receivers, uint64_t *flowfiles, struct flowring_error *error);

/* The same, with what takes the receivers longer to find out. */
bool receivers_count_costs(struct receiver_set *receivers, uint64_t *flowfiles, struct flowring_error *error);
