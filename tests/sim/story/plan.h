/*
 * What a seed decides before the story begins. Each seed has only some kinds of fault, since one that
 * is always there hides what the others could do.
 */
#pragma once

#include "tests/sim/world/machine.h"

enum { QUEUE_COUNT = 2 };

extern const char *const QUEUE_NAMES[QUEUE_COUNT + 1];

struct queue_rules {
    char strategy[16];
    char compress[8];
    char when_down[8];
    char in_doubt_timeout[8];
};

/* To the library a flow is bytes, so these are simply the struct's. */
struct flow_text {
    struct queue_rules queues[QUEUE_COUNT];
};

struct limit {
    uint64_t count;
    uint64_t bytes;
};

struct plan {
    size_t machine_count;
    size_t founder_count; /* The others join later. */
    enum durability durability;
    bool is_send_only[MACHINE_COUNT_MAX];
    uint64_t links_per_peer;
    bool has_io_threads;
    uint64_t link_timeout_ms;
    uint64_t segment_bytes;
    bool has_tls;
    uint64_t copies, min_copies;
    uint64_t takeover_after_ms; /* Or NEVER. */
    bool has_zones;

    struct flow_text first_flow;
    struct limit limits[QUEUE_COUNT];
    bool relays;    /* Consumers of the first queue put into the second, in the same commit. */
    bool transfers; /* They mostly do that by a transfer. */
    const char *stall_timeout;
    uint64_t content_bytes_max;
    uint64_t commit_size_max;
    uint64_t work_pause_ns;

    bool is_steady; /* Members and flow stay as they began. */
    bool forces_removals;
    bool outruns_promise; /* It may have faults that its durability does not survive. */
    uint64_t fault_kinds; /* A bit for each. */
    uint64_t fault_pause_ns;
    uint64_t calm_ns; /* When faults and changes stop. */
};

extern struct plan plan;

void plan_roll(void);
struct flow_text flow_roll(void);

static inline bool is_calm(void) {
    return now_ns >= plan.calm_ns;
}
