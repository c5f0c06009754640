/* The work of one trial. */
#pragma once

#include "bench/corpus.h"
#include "bench/interval.h"
#include "node/program/base/sockets.h"

#include <stdlib.h>
#include <string.h>

enum { RECEIVERS_MAX = 256, THREADS_MAX = 64, QUEUES_MAX = 4096, SIZE_BYTES_MAX = 64 << 20 };
enum { COMMIT_BYTES_MAX = 64 << 20, RATE_MAX = 1000000000 };
#define DURATION_NS_MAX (SECOND_NS * 3600 * 24 * 7)

/* What a consumer takes at a time. */
enum { TAKE_BYTES = 1 << 20 };

struct trial_plan {
    const struct bench_peer *peer;
    const struct corpus *corpus;
    uint64_t receiver_count;
    const struct host_port *servers; /* One for each receiver, or NULL to start them on this machine. */
    uint64_t thread_count;           /* Of producers. */
    uint64_t queue_count;            /* Commits go to each in turn. */
    uint64_t size_bytes;
    uint64_t commit_bytes; /* What a producer puts in one commit. */
    uint64_t rate;         /* Flowfiles a second, or 0 for as many as will go. */
    uint64_t warmup_ns;
    uint64_t duration_ns;
    bool sample_latency;
    struct interval_watcher intervals;
    const char *work_dir; /* Where temporary directories go. */
    struct setting_list node;
    struct setting_list queue;
};

/* How many flowfiles make up so many bytes. Even an empty one takes some room. */
static inline size_t plan_count_in(const struct trial_plan *plan, uint64_t bytes) {
    enum { SIZE_BYTES_MIN = 32 };
    uint64_t size_bytes = MAX(plan->size_bytes, SIZE_BYTES_MIN);

    return (size_t)((bytes + size_bytes - 1) / size_bytes);
}

/* A trial has no ZooKeeper, so auto is 1. */
static inline bool plan_has_two_copies(const struct trial_plan *plan) {
    return strcmp(settings_get(&plan->node, "copies"), "2") == 0;
}

/* The library has checked the setting. */
static inline uint16_t plan_balance_port(const struct trial_plan *plan) {
    return (uint16_t)strtoul(settings_get(&plan->node, "balance-port"), NULL, 10);
}
