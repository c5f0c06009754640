/* The flow file: a cluster's queues and processors, in YAML. docs/guides/flow.md describes it. */
#pragma once

#include "node/program/base/failure.h"

#include <flowring/flowring.h>

struct flow;

/* Fails with "FILE:LINE: cause; remedy". Touches no file, and borrows nothing. */
bool flow_parse(struct flowring_slice text, const char *file_name, struct flow **flow,
                struct failure *failure);

/* Ends with NULL. */
const char *const *flow_queue_names(const struct flow *flow);

/* The name of a processor that has a port of its own, and that port. NULL past the last. */
const char *flow_listener(const struct flow *flow, size_t index, uint16_t *port);

bool flow_has_input_port(const struct flow *flow);

/* What is legal but probably not meant, as "FILE:LINE: cause; remedy". NULL past the last. */
const char *flow_warning(const struct flow *flow, size_t index);

/* NULL is allowed. */
void flow_destroy(struct flow *flow);
