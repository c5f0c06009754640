/* An election provider as the node sees it: it stands for the roles, tells who leads, and keeps state. */
#pragma once

#include "transport/base/address.h"
#include "transport/base/error.h"
#include "transport/link/keyring.h"

enum { ROLE_COUNT = FLOWRING_COORDINATOR + 1 };

static inline const char *role_name(enum flowring_role role) {
    return role == FLOWRING_PRIMARY ? "primary" : "coordinator";
}

struct leader {
    char id[NAME_SIZE]; /* Empty for nobody. */
    uint64_t epoch;
    struct address address; /* Of its cluster port. */
};

/* What a winner writes, to confirm that it knows. */
void leader_encode(struct encoder *out, const struct leader *leader);

/* Gives nobody for no bytes, and for bytes that make no sense. */
struct leader leader_decode(struct flowring_slice bytes);

struct candidacy {
    struct address address; /* This node's cluster port, as others dial it. */
    bool stands[ROLE_COUNT];
    const struct keyring *keyring;
    bool is_admitted; /* That keyring is known to be the cluster's: see secret_check.c. */
};

struct election_news {
    struct leader leaders[ROLE_COUNT];
    uint64_t pause_ns; /* Until it should look again. */
    uint64_t lease_ns; /* A role that it holds is sure for so long after the look began, or NEVER. */
    uint64_t session_timeout_ns; /* That the server granted, or 0. */
};

/* All calls may block, and come one at a time. Those that a provider has no use for are NULL. */
struct election {
    struct flowring_provider state[ROLE_COUNT]; /* Each is written only by the holder of that role. */

    /* After an error nobody leads, as far as this node knows. FLOWRING_IN_USE is for good. */
    enum flowring_status (*observe)(void *context, const struct candidacy *candidacy,
                                    struct election_news *news, struct flowring_error *error);
    void (*leave)(void *context); /* Gives up the roles, and frees the context. */
    void *context;
};

/* local.c: reserves the node's id. The strings must outlast the election. */
enum flowring_status local_open(const char *directory, const char *node_id, bool syncs_state,
                                struct election *election, struct flowring_error *error);

/* secret_check.c: what one node knows of the marks of the cluster's secrets. Zeroed is nothing. */
struct secret_check {
    struct keyring keyring; /* The node's, as of its last look at the election. */
    bool is_checked;        /* Against that keyring. */
    bool admits;
    uint64_t seen_epoch; /* The coordinator's, at the last check. */
    uint64_t held_epoch; /* In which this node was admitted as the coordinator. */
    uint64_t check_ns;   /* When to check again, even if nothing has changed. */
};

void secret_check_take_keyring(struct secret_check *check, const struct keyring *keyring);

/*
 * Follows each look at the election, and blocks as that does. It strikes a node that is not admitted from the
 * news, and asks for another look at once if the candidacy is to change.
 */
void secret_check_review(struct secret_check *check, const struct election *election, const char *node_id,
                         uint64_t now_ns, struct election_news *news);
