/* What a processor notes on its own thread, across its starts, for the engine to judge on another. */
#pragma once

#include "node/program/base/failure.h"

#include <flowring/flowring.h>

#include <pthread.h>
#include <stdatomic.h>

struct health_notes {
    uint64_t failure_count;
    uint64_t failed_ns;      /* Of the last, */
    uint64_t failed_time_ms; /* and by the wall clock. */
    int64_t progress_at_failure;
    bool has_ended; /* The last failure ended the processor's thread. */
    struct flowring_error last_error;

    uint64_t set_aside_count;
    uint64_t done_at_set_aside; /* With the last one itself. */
    uint64_t vain_count;        /* Those set aside with no success since the one before. */
    const char *failure_queue;  /* The spec's. */
    struct flowring_error last_reason;
};

/* Start it as {.lock = PTHREAD_MUTEX_INITIALIZER}. */
struct health {
    _Atomic uint64_t done_count; /* Flowfiles. */
    _Atomic uint64_t overdue_ns; /* When the work in hand has taken far too long, or 0, */
    _Atomic uint64_t busy_ns;    /* and when it began. */

    pthread_mutex_t lock;
    struct health_notes notes;
};

void health_note_failure(struct health *health, const char *message, bool has_ended);
void health_note_set_aside(struct health *health, const char *queue_name, const char *reason);
struct health_notes health_read(struct health *health);

/* It grows with each success. Getting past a bad flowfile is one, but setting each aside in turn is not. */
static inline int64_t health_progress(const struct health *health, const struct health_notes *notes) {
    return (int64_t)(health->done_count - notes->vain_count);
}
