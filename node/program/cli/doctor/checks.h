/* One run of `flowring doctor`. No check may change anything, or get in the way of a node that runs. */
#pragma once

#include "node/program/cli/node/plan.h"

#include <jansson.h>

#define FREE_BYTES_ADVISED (UINT64_C(2) << 30) /* A queue at its usual limit, both queued and outbound. */

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING, /* A node would run, but worse than it could. */
    VERDICT_FAILURE, /* A node would not start, or could not join its cluster or open an input. */
    VERDICT_COUNT,
};

struct doctor {
    const struct node_plan *plan;
    bool node_runs;    /* On this data directory, so its ports are rightly taken. */
    const char *check; /* The name of the one under way. */
    json_t *findings;  /* For --json. NULL without memory. */
    unsigned counts[VERDICT_COUNT];
    struct network_config network;
    struct failure network_failure; /* Why its certificates cannot be loaded, or empty. */
};

/* Any finding but an OK reads "cause; remedy". */
PRINTF_LIKE(3) void report(struct doctor *doctor, enum verdict verdict, const char *format, ...);

static inline const char *doctor_setting(const struct doctor *doctor, const char *name) {
    return settings_get(&doctor->plan->arguments.node, name);
}

/* Whether it is one of "these|words". */
bool doctor_setting_is(const struct doctor *doctor, const char *name, const char *words);

typedef void check(struct doctor *doctor);

/* system.c */
check check_kernel, check_lockable_memory, check_descriptors;

/* files.c */
check check_data_dir, check_disk_space, check_sync_time, check_secret, check_certificate, check_flow,
    check_cluster_dir;

/* Returns false if there is to be no journal, or no room for one can be measured. */
bool measure_free_bytes(const struct doctor *doctor, uint64_t *free_bytes);

/* copies.c */
check check_copies, check_mirror_space, check_mirrors, check_set_aside;

/* links.c */
check check_links;

/* network.c */
check check_ports, check_zookeeper;
