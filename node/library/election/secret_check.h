/*
 * Keeps a node with another secret out of the election. If it won, the members would follow a coordinator
 * that none of them can link to.
 *
 * The coordinator stores the marks of its secrets with the provider. A node stands only while it holds one of
 * those secrets, or none are stored. With one writer, the marks follow a rotation in any order of nodes.
 */
#pragma once

#include "node/library/election/election.h"

/* What one node knows of the stored marks. Zeroed is nothing. */
struct secret_check {
    struct keyring keyring; /* The node's, as of its last look at the election. */
    bool is_checked;        /* Against that keyring. */
    bool admits;
    uint64_t seen_epoch; /* The coordinator's, at the last check. */
    uint64_t held_epoch; /* In which this node was admitted as the coordinator. */
    uint64_t check_ns;   /* When to check again, even if nothing has changed. */
};

static inline bool secret_check_shuts_out(const struct secret_check *check) {
    return check->is_checked && !check->admits;
}

void secret_check_take_keyring(struct secret_check *check, const struct keyring *keyring);

/*
 * Follows each look at the election, and blocks as that does. It strikes a node that is not admitted from the
 * news, and asks for another look at once if the candidacy is to change.
 */
void secret_check_review(struct secret_check *check, const struct election *election, const char *node_id,
                         uint64_t now_ns, struct election_news *news);
