/* Keeps one step running while it is wanted: starts it, stops it, and starts it again after a failure. */
#pragma once

#include "node/program/flow/spec_reader.h"

struct worker {
    struct worker *next;
    struct step *step;
    bool is_obsolete;      /* The flow no longer has its step. */
    struct output *output; /* Of a write step. */
    struct wiring wiring;
    char state_key[FLOWRING_NAME_BYTES_MAX + 1]; /* With its type, so that no other type reads that state. */

    struct processor_host host;
    struct processor processor;
    bool has_finished; /* It has done all that it ever will. */
    uint64_t news_count;
    uint64_t failure_count;
    uint64_t started_ns;
    uint64_t next_start_ns;
    uint64_t backoff_ns;
    uint64_t told_digest; /* Of the last failure that got a bulletin. */
    uint64_t told_ns;
    bool is_flow_at_fault; /* For the last failure, so any other node would fail too. */

    uint64_t reviewed_ns; /* See fitness.c. */
    uint64_t used_ns;
    uint64_t stuck_ns;
};

/* Takes over `step`, unless it returns NULL for lack of memory. */
struct worker *worker_create(struct step *step, const struct processor_host *host, const char *data_dir);

/* Waits for its thread: see processor_join(). */
void worker_destroy(struct worker *worker);

static inline bool worker_is_running(const struct worker *worker) {
    return processor_is_started(&worker->processor);
}

/* It neither runs, nor has finished, nor waits out a failure. */
bool worker_is_due(const struct worker *worker);

/* `state_key` is borrowed. */
void worker_start(struct worker *worker, const char *state_key);

/* Notices whether its thread has ended. One that was asked to stop has until the deadline. */
void worker_reap(struct worker *worker, uint64_t deadline_ns);
