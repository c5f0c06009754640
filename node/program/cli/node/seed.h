/* --flow: gives a flow to a cluster that has none, and otherwise says whether the cluster's differs. */
#pragma once

#include "node/program/cli/node/request.h"
#include "node/program/flow/flow.h"

/* All zeros is a node without --flow. */
struct seed {
    const char *path;
    char *text;
    size_t size;
    struct flow *flow;
    struct flowring_node *node;
    struct coordinator_request request;
    struct flowring_error last_refusal;
    uint64_t refusal_count;
    bool is_settled;
};

/* Reads and checks the file. Call seed_fini() either way. */
bool seed_init(struct seed *seed, const char *path, struct failure *failure);

void seed_review(struct seed *seed, struct flowring_node *node, const struct flowring_node_status *status);

/* Between flowring_shutdown() and flowring_close(). */
void seed_fini(struct seed *seed);
