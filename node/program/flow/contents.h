/* The inside of a parsed flow, for the engine, and for `flowring run`, which makes one without a file. */
#pragma once

#include "node/program/base/record.h"
#include "node/program/flow/flow.h"
#include "node/program/flow/spec.h"

enum { FLOW_QUEUES_MAX = 256, FLOW_PROCESSORS_MAX = 256, QUEUE_SETTINGS_MAX = 16 };
enum {
    ALL_QUEUES_MAX = FLOW_QUEUES_MAX + FLOW_PROCESSORS_MAX
}; /* With the failure queues that it implies. */

struct flow_queue {
    size_t line;
    const yaml_node_t *name;     /* NULL for a failure queue that is only implied. */
    const yaml_node_t *strategy; /* NULL if it was not given. */
    struct flowring_setting settings[QUEUE_SETTINGS_MAX + 1];
};

/* One that is not parsed starts zeroed, from calloc(). */
struct flow {
    struct document document; /* The queues' texts point into it. */
    const char *queue_names[ALL_QUEUES_MAX + 1];
    struct flow_queue queues[ALL_QUEUES_MAX];
    size_t queue_count;
    char implied_names[FLOW_PROCESSORS_MAX][FLOW_NAME_BYTES_MAX + sizeof FAILURE_QUEUE_SUFFIX];
    struct processor_spec *specs[FLOW_PROCESSORS_MAX]; /* Whoever takes one over leaves NULL. */
    size_t spec_count;
    const yaml_node_t *processors; /* The list that the specs were read from. */
    struct encoder warnings;       /* Texts in a row. */
    size_t warning_count;
    struct failure mistake; /* The first warning of something that is surely not meant. */
};

/* Like flow_parse(), and puts `node_id` in place of ${node}. */
bool flow_parse_for_node(struct flowring_slice text, const char *file_name, const char *node_id,
                         struct flow **flow, struct failure *failure);

/* NULL if the flow has no such queue. */
const struct flow_queue *flow_find_queue(const struct flow *flow, const char *name);
