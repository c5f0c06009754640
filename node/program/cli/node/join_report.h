/* Logs why a node is still not connected. No event says so, since nothing is changing. */
#pragma once

#include <flowring/flowring.h>

/* Starts as all zeros. */
struct join_report {
    char reason[sizeof(struct flowring_error)];
    uint64_t since_ns;
    bool is_logged;
};

void join_report_review(struct join_report *report, struct flowring_node *node,
                        const struct flowring_node_status *status);
