#pragma once

#include "bench/control.h"
#include "bench/plan.h"

#include <pthread.h>
#include <stdatomic.h>

/* What a receiver's consumer has had. The consumer thread writes it, and the main thread reports it. */
struct receiver_tally {
    _Atomic uint64_t flowfiles;
    _Atomic uint64_t bytes;
    bool echo;            /* The sender has another clock, so a stamp goes back at once to be timed there. */
    pthread_mutex_t lock; /* For the samples, and for sending on `control`. */
    struct control *control;
    size_t sample_count;
    uint64_t samples_ns[128];
};

/* With one writer this needs no locked instruction, so it is cheap enough for every flowfile. */
static inline void tally_add(struct receiver_tally *tally, uint64_t flowfiles, uint64_t bytes) {
    bytes += atomic_load_explicit(&tally->bytes, memory_order_relaxed);
    flowfiles += atomic_load_explicit(&tally->flowfiles, memory_order_relaxed);
    atomic_store_explicit(&tally->bytes, bytes, memory_order_relaxed);
    atomic_store_explicit(&tally->flowfiles, flowfiles, memory_order_release);
}

/* Notes that the consumer now has the whole of a flowfile that was stamped at that time. */
bool tally_sample(struct receiver_tally *tally, uint64_t sent_ns, struct flowring_error *error);

/*
 * Is one receiver for one trial, until the sender hangs up. `own` gives the peer and this end's node
 * settings, and the sender the rest. The sender is told of a failure.
 */
bool receiver_run(struct control *control, const struct trial_plan *own, struct flowring_error *error);
