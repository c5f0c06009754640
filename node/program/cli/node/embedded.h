/* A ZooKeeper server as the node's child, restarted with backoff. For the main thread only. */
#pragma once

#include "node/program/base/child.h"
#include "node/program/cli/node/plan.h"

#include <limits.h>

/* All zeros is a node without one. */
struct embedded {
    const struct node_plan *plan;
    char java[PATH_MAX];
    char class_path[PATH_MAX + sizeof "/lib/*"];
    int directory; /* Locked. */
    int log;
    struct child server;
    struct child purge;
    unsigned snapshot_count; /* When they were last counted. */
    uint64_t started_ns;
    uint64_t pause_ns; /* Between its end and its next start. */
    uint64_t restart_ns;
};

/*
 * Finds Java and ZooKeeper, or says what to install, and checks the ports. Call it before the node is opened,
 * which would join through whatever else has the client port.
 */
bool embedded_init(struct embedded *embedded, const struct node_plan *plan, struct failure *failure);

/* Does not wait for it to serve: a member of an ensemble cannot before the others are up. */
bool embedded_start(struct embedded *embedded, struct failure *failure);

void embedded_review(struct embedded *embedded, struct flowring_node *node);
void embedded_fini(struct embedded *embedded);
