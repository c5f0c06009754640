/* The provider for nodes on one machine, which meet in a directory. A lock on a file there is the role. */
#pragma once

#include "node/library/election/election.h"

struct local_config {
    const char *directory;
    const char *node_id;
    bool syncs_state;
};

/* Reserves the node's id. The config's strings must outlast the election. */
enum flowring_status local_open(const struct local_config *config, struct election *election,
                                struct flowring_error *error);
