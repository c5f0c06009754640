/* Judges how a worker is doing, and tells of each change in a bulletin. */
#pragma once

#include <flowring/flowring.h>

enum { RATE_SAMPLE_COUNT = 6 };

/* Zeroed is well. */
struct worker_condition {
    uint64_t failure_count; /* That it has seen. */
    int64_t progress_at_failure;
    uint64_t failing_ns;           /* Since when it has not succeeded, or 0, */
    uint64_t failure_count_before; /* and the counts until then. */
    uint64_t set_aside_count_before;
    bool is_hung;

    uint64_t told_digest; /* Of the last failure that got a bulletin. */
    uint64_t told_ns;
    uint64_t told_set_aside_count;
    uint64_t told_set_aside_ns;

    struct rate_sample {
        uint64_t time_ns;
        uint64_t count;
    } samples[RATE_SAMPLE_COUNT]; /* A second apart, the newest first. */
};

struct worker;

/* A worker that is stuck in a call on its files for `hang_ns` is hung. */
struct flowring_processor_status condition_review(struct worker *worker, uint64_t hang_ns);
