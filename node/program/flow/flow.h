/* The flow file: a cluster's queues and processors, in YAML. docs/guides/flow.md describes it. */
#pragma once

#include "node/program/base/failure.h"

#include <flowring/flowring.h>

struct flow;

/* Fails with "FILE:LINE: cause; remedy". Touches no file, and borrows nothing. */
bool flow_parse(struct flowring_slice text, const char *file_name, struct flow **flow,
                struct failure *failure);

/* For a flow that is yet to be applied. It also refuses what can run but is surely a mistake. */
bool flow_parse_strictly(struct flowring_slice text, const char *file_name, struct flow **flow,
                         struct failure *failure);

/*
 * Adds a warning for each source that would lose its position if the flow replaced the running one, and says
 * whether there is any. The flow's file name must still be valid.
 */
bool flow_compare(struct flow *flow, struct flowring_slice running_text);

/* Ends with NULL. */
const char *const *flow_queue_names(const struct flow *flow);

/* The name of a processor that has a port of its own, and that port. NULL past the last. */
const char *flow_listener(const struct flow *flow, size_t index, uint16_t *port);

enum { OUTLINE_QUEUES_MAX = 512 };

/* How a processor is wired. It borrows from the flow. */
struct processor_outline {
    const char *name;
    const char *type;
    bool is_for_primary;
    const char *from;                       /* NULL for a source. */
    const char *to[OUTLINE_QUEUES_MAX + 1]; /* Each once. Ends with NULL. */
    const char *failure;                    /* Where it sets bad flowfiles aside, or NULL. */
};

/* Returns false past the last. */
bool flow_outline(const struct flow *flow, size_t index, struct processor_outline *outline);

bool flow_has_input_port(const struct flow *flow);

/* What is legal but probably not meant, as "FILE:LINE: cause; remedy". NULL past the last. */
const char *flow_warning(const struct flow *flow, size_t index);

/* NULL is allowed. */
void flow_destroy(struct flow *flow);
