/* The work of one trial. */
#pragma once

#include "bench/corpus.h"
#include "node/program/base/sockets.h"

#include <stdlib.h>

enum { RECEIVERS_MAX = 256, THREADS_MAX = 64, QUEUES_MAX = 4096, SIZE_BYTES_MAX = 64 << 20 };

struct trial_plan {
    const struct bench_peer *peer;
    const struct corpus *corpus;
    uint64_t receiver_count;
    const struct host_port *servers; /* One for each receiver, or NULL to start them on this machine. */
    uint64_t thread_count;           /* Of producers. */
    uint64_t queue_count;            /* Commits go to each in turn. */
    uint64_t size_bytes;
    uint64_t rate; /* Flowfiles a second, or 0 for as many as will go. */
    uint64_t warmup_ns;
    uint64_t duration_ns;
    bool sample_latency;
    const char *work_dir; /* Where temporary directories go. */
    struct setting_list node;
    struct setting_list queue;
};

/*
 * What a producer commits, and a consumer takes, at a time. A commit is split among the receivers, so it
 * has a third of a MiB for each, and at least one MiB.
 */
static inline size_t plan_burst_count(const struct trial_plan *plan) {
    enum { THIRDS_MIN = 3, THIRDS_MAX = 96, SIZE_BYTES_MIN = 32 };
    uint64_t bytes = (MIN(MAX(plan->receiver_count, THIRDS_MIN), THIRDS_MAX) << 20) / 3;
    uint64_t size_bytes = MAX(plan->size_bytes, SIZE_BYTES_MIN);

    return (size_t)((bytes + size_bytes - 1) / size_bytes);
}

/* The library has checked the setting. */
static inline uint16_t plan_balance_port(const struct trial_plan *plan) {
    return (uint16_t)strtoul(settings_get(&plan->node, "balance-port"), NULL, 10);
}
