/* Keeps one spec running while it is wanted: starts it, stops it, and starts it again after a failure. */
#pragma once

#include "node/program/flow/condition.h"
#include "node/program/flow/spec.h"
#include "transport/base/list.h"

struct worker {
    struct list entry;
    struct processor_spec *spec;
    bool is_obsolete;                /* The flow no longer has its spec. */
    struct inventory_output *output; /* NULL unless its spec has an `output_path`. */

    const struct processor_host *engine_host;
    struct processor_host host; /* A copy of the engine's, by which the worker hears news first. */
    struct processor processor;
    bool has_finished; /* It has done all that it ever will. */
    uint64_t news_count;
    bool is_wanted;     /* As of the last review. */
    uint64_t paused_ns; /* Since when an operator has had it paused, or 0. */
    struct health health;
    struct worker_condition condition;
    struct failure last_failure; /* That ended its thread. */
    uint64_t flaw_count;         /* Of the processor's earlier starts. */
    uint64_t started_ns;
    uint64_t next_start_ns;
    uint64_t backoff_ns;
    uint64_t failed_run_ns; /* How long the last run that failed had lasted. */
    bool is_flow_at_fault;  /* The flow caused the last failure, so any other node would fail too. */

    uint64_t reviewed_ns; /* See fitness.c. */
    uint64_t used_ns;
    uint64_t stuck_ns;
};

/* Takes over `spec`, unless it returns NULL for lack of memory. */
struct worker *worker_create(struct processor_spec *spec, const struct processor_host *host);

/* Takes the worker out of its list, and waits for its thread: see processor_join(). */
void worker_destroy(struct worker *worker);

static inline bool worker_is_running(const struct worker *worker) {
    return processor_is_started(&worker->processor);
}

/* Whether the worker may start: it neither runs, nor has finished, nor pauses after a failure. */
bool worker_is_due(const struct worker *worker);

/* `state_key` is borrowed. */
void worker_start(struct worker *worker, const char *state_key);

/* Notices whether its thread has ended. One that was asked to stop has until the deadline. */
void worker_reap(struct worker *worker, uint64_t deadline_ns);
