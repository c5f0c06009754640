#include "tests/sim/story/plan.h"

#include "tests/sim/world/network.h"

#include <inttypes.h>

const char *const QUEUE_NAMES[QUEUE_COUNT + 1] = {"first", "second", NULL};

struct plan plan;

struct flow_text flow_roll(void) {
    static const char *const strategies[] = {"round-robin", "round-robin", "least-loaded", "hash:key",
                                             "hash:key",    "single-node", "local"};
    static const char *const compressions[] = {"auto", "lz4", "none"};
    struct flow_text flow = {0};
    for (struct queue_rules *rules = flow.queues; rules < flow.queues + QUEUE_COUNT; rules++) {
        strcpy(rules->strategy, ROLL_AMONG(strategies));
        strcpy(rules->compress, ROLL_AMONG(compressions));
        strcpy(rules->when_down, roll_one_in(4) ? "reroute" : "wait");
        strcpy(rules->in_doubt_timeout, plan.outruns_promise && roll_one_in(4) ? "200ms" : "never");
        trace("queue %s: %s, %s, %s, in doubt %s", QUEUE_NAMES[rules - flow.queues], rules->strategy,
              rules->compress, rules->when_down, rules->in_doubt_timeout);
    }
    return flow;
}

static void roll_world(void) {
    latencies.write_ns = roll_magnitude(50 * MICROSECOND_NS, MS(4));
    latencies.sync_ns = roll_magnitude(MS(1), MS(30));
    latencies.directory_sync_ns = roll_one_in(4) ? MS(600) : latencies.sync_ns;
    latencies.network_ns = roll_magnitude(50 * MICROSECOND_NS, MS(20));
    latencies.provider_ns = roll_magnitude(MS(1), MS(20));
    window_bytes = roll_magnitude(plan.content_bytes_max > MIB ? 64 * KIB : 2 * KIB, MIB);
}

static void roll_cluster(void) {
    static const size_t machine_counts[] = {1, 2, 2, 2, 2, 3, 3, 3, 3, 3, 4};
    static const enum durability durabilities[] = {DURABILITY_SYNC, DURABILITY_SYNC, DURABILITY_SYNC,
                                                   DURABILITY_BUFFERED, DURABILITY_MEMORY};
    plan.machine_count = roll_one_in(16) ? roll_between(5, MACHINE_COUNT_MAX) : ROLL_AMONG(machine_counts);
    plan.is_steady = roll_one_in(2);
    plan.founder_count =
        plan.is_steady || roll_one_in(2) ? plan.machine_count : roll_between(1, plan.machine_count);
    plan.durability = ROLL_AMONG(durabilities);
    for (size_t i = 1; i < plan.machine_count; i++)
        plan.is_send_only[i] = roll_one_in(12);
    plan.has_io_threads = roll_one_in(4);
    plan.links_per_peer = plan.machine_count <= 4 && roll_one_in(4) ? roll_between(2, 3) : 1;
    plan.link_timeout_ms = roll_between(300, 1500);
    plan.segment_bytes = roll_one_in(8) ? 256 * KIB : 64 * KIB;
    plan.has_tls = plan.machine_count <= 3 && roll_one_in(100);
}

static void roll_copies(void) {
    plan.copies = plan.durability != DURABILITY_MEMORY && !roll_one_in(4) ? 2 : 1;
    plan.min_copies = plan.copies > 1 && plan.is_steady && plan.machine_count > 1 && roll_one_in(8) ? 2 : 1;
    plan.takeover_after_ms = roll_one_in(4) ? NEVER : roll_one_in(2) ? 0 : roll_between(0, 1000);
    plan.has_zones = roll_one_in(4);
    trace("%" PRIu64 " copies, at least %" PRIu64 ", taken over after %" PRId64 " ms", plan.copies,
          plan.min_copies, (int64_t)plan.takeover_after_ms);
}

static void roll_work(void) {
    for (struct limit *limit = plan.limits; limit < plan.limits + QUEUE_COUNT; limit++) {
        limit->count = roll_one_in(2) ? roll_magnitude(1, 64) : 100000;
        limit->bytes = roll_magnitude(KIB, 4 * MIB);
    }
    plan.relays = roll_one_in(3);
    plan.transfers = plan.relays && !roll_one_in(3);
    plan.stall_timeout = roll_one_in(3) ? "10ms" : "never";
    plan.content_bytes_max = roll_one_in(24) ? 5 * MIB / 2 : roll_magnitude(256, 64 * KIB);
    plan.commit_size_max = roll_magnitude(1, 24);
    plan.work_pause_ns = roll_magnitude(MS(8), MS(32)) * plan.machine_count;
}

void plan_roll(void) {
    plan.outruns_promise = roll_one_in(3);
    plan.forces_removals = plan.outruns_promise && roll_one_in(2);
    plan.fault_kinds = roll();
    plan.fault_pause_ns = roll_magnitude(MS(100), MS(600));
    plan.calm_ns = now_ns + roll_between(MS(1000), MS(3000));
    roll_cluster();
    roll_copies();
    roll_work();
    roll_world();
    trace("%zu of %zu nodes, %s, %" PRIu64 " links%s%s", plan.founder_count, plan.machine_count,
          durability_name(plan.durability), plan.links_per_peer, plan.is_steady ? ", steady" : "",
          plan.transfers ? ", transferring"
          : plan.relays  ? ", relaying"
                         : "");
    plan.first_flow = flow_roll();
}
