/*
 * The provider for nodes on several machines. Under ROOT/flowring:
 *
 *     nodes/HASH                     ephemeral: reserves a node's id
 *     ROLE/candidates/HASH-SESSION-N ephemeral and sequential: the lowest leads, and its czxid is the epoch
 *     ROLE/leader                    ephemeral: the winner's confirmation, with its address
 *     ROLE/state/HASH                written only in a transaction that checks the winner's candidacy
 */
#pragma once

#include "node/library/election/election.h"
#include "node/library/election/local_files.h"

/* Auto is creator-only for a new cluster, and otherwise what the cluster is. */
enum zookeeper_access { ZOOKEEPER_AUTO, ZOOKEEPER_OPEN, ZOOKEEPER_CREATOR_ONLY };

struct zookeeper_config {
    const char *servers;
    const char *root;
    uint64_t session_timeout_ns;
    enum zookeeper_access access;
    const char *node_id;
    const char *secret_file;          /* For messages. */
    struct local_directory directory; /* The node's data directory. */
    bool has_past;                    /* Its store was used in an earlier run. */

    /* Names this boot and this data directory. Whoever had the same before is therefore dead. */
    struct flowring_id place;

    /* Called from a thread of the client's, when it is worth observing at once. */
    void (*alert)(void *context);

    /* Called from within a look. */
    void (*warn)(void *context, const char *text);
    void *context;
};

/* It connects later, and tries until it is left. What the config points to must outlast the election. */
enum flowring_status zookeeper_open(const struct zookeeper_config *config, struct election *election,
                                    struct flowring_error *error);
