/* How near a ZooKeeper ensemble is to a halt, and what the loss of a node would do to it. */
#pragma once

#include "node/program/admin/probe.h"
#include "node/program/base/failure.h"

#include <jansson.h>

enum { ENSEMBLE_SERVERS_MAX = 32 };

struct quorum_server {
    struct host_port target;
    bool is_observer;
    struct probe probe;
    char node[FLOWRING_NAME_BYTES_MAX + 1]; /* The member whose child it is, or empty. */
    unsigned told_voter_count;              /* These two come from a leader that tells them, or are 0. */
    unsigned told_serving_count;
};

/* It has no servers in a cluster without ZooKeeper. */
struct quorum {
    struct quorum_server servers[ENSEMBLE_SERVERS_MAX];
    size_t count;
};

enum quorum_state { QUORUM_UNKNOWN, QUORUM_HEALTHY, QUORUM_DEGRADED, QUORUM_HALTED };

struct quorum_tally {
    enum quorum_state state;
    unsigned voter_count;
    unsigned serving_count; /* Of the voters. */
    unsigned needed_count;
    unsigned spare_count; /* So many more may fail. */
};

struct quorum_tally quorum_tally(const struct quorum *quorum);

/* One sentence, with the servers that do not serve. */
struct failure quorum_summary(const struct quorum *quorum);

/* JSON's null if there are no servers. */
json_t *quorum_to_json(const struct quorum *quorum);

struct quorum_loss {
    bool has_server;
    bool halts;          /* The ensemble works now, and would not. */
    struct failure text; /* Empty if the node's removal is nothing to the ensemble. */
};

/* A node that is removed stops, and takes its embedded server with it. */
struct quorum_loss quorum_loss(const struct quorum *quorum, const char *node_id);
