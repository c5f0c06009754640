/* The servers of an embedded ZooKeeper, and the configuration file for the one that this node runs. */
#pragma once

#include "node/program/admin/quorum.h"
#include "node/program/nifi/conf.h"

#include <stdio.h>

struct ensemble_server {
    unsigned id;
    char host[HOST_SIZE];
    char client_host[HOST_SIZE];
    unsigned quorum_port;
    unsigned election_port;
    unsigned client_port;
    bool is_observer;
};

struct ensemble {
    struct ensemble_server servers[ENSEMBLE_SERVERS_MAX];
    size_t count;
    const struct ensemble_server *own;
};

/*
 * Reads zookeeper-servers, fills in the zookeeper- options that were left out, and warns of a weak ensemble.
 * `own_id` is 0 if it is not given.
 */
bool ensemble_plan(struct ensemble *ensemble, struct conf *conf, uint64_t own_id, bool runs_server);

/*
 * Lists its servers for the monitor, or if it has none those of the connect string, which may be NULL.
 * Returns the one that this node runs, or NULL.
 */
const struct host_port *ensemble_list(const struct ensemble *ensemble, const char *connect,
                                      struct quorum *quorum);

/* 0 if zookeeper.properties says to keep them all. */
unsigned ensemble_snapshots_kept(const struct conf *conf);

/* For a server whose data directory is its working directory. */
void ensemble_print_config(const struct ensemble *ensemble, const struct conf *conf,
                           uint64_t session_timeout_ms, FILE *file);
