/* --offload: stands in for a dead node just long enough to hand its flowfiles to the others. */
#pragma once

#include "node/program/base/failure.h"
#include "node/program/cli/node/request.h"
#include "node/program/flow/engine.h"

struct offload {
    struct flowring_node *node;
    const char *id;
    struct coordinator_request request;
    char refusal[sizeof(struct flowring_error)]; /* The coordinator's last, or empty. */
    struct long_text progress;                   /* As last logged. */
    uint64_t quiet_until_ns;
};

/* Opening would make a new, empty store, and offload that as if it were the dead node's. */
bool offload_check_store(const char *data_dir, struct failure *failure);

/* `id` is borrowed. */
void offload_init(struct offload *offload, struct flowring_node *node, const char *id);

/* Returns whether it is done. */
bool offload_review(struct offload *offload, const struct flowring_node_status *status,
                    const struct engine *engine);
