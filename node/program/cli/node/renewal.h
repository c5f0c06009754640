/* Takes up the node's certificate, its key and its trusted authorities again when their files change. */
#pragma once

#include "node/program/cli/node/plan.h"

/* All zeros has seen nothing. */
struct renewal {
    uint64_t review_ns;
    uint64_t seen_stamp; /* Of the files at the last review. */
    uint64_t loaded_stamp;
    unsigned fault_count; /* Of tries in a row at the files as they are. */
};

/* From the main thread, often. */
void renewal_review(struct renewal *renewal, const struct node_plan *plan,
                    const struct network_config *network, struct flowring_node *node);
