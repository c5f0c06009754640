/* Makes the spec of a processor, from an entry of the flow file or from nothing, by its type's keys. */
#pragma once

#include "node/program/flow/document.h"
#include "node/program/processors/type.h"

#define NODE_VARIABLE "${node}"
#define SPEC_EXAMPLE "- {name: drop, type: discard, from: events}"

/* A spec with its type's defaults, for the caller to fill in. Returns NULL without memory. */
struct processor_spec *spec_create(const struct processor_type *type);

/* `node_id` replaces ${node}. Returns NULL on failure. */
struct processor_spec *spec_read(struct document *document, const yaml_node_t *mapping, const char *node_id);

/* NULL is allowed. */
void spec_destroy(struct processor_spec *spec);

/* The line of the first key of that kind that was given, or 0. */
size_t spec_line_of_kind(const struct processor_spec *spec, enum key_kind kind);

/* Names a queue in a field of the spec's config, or adds one to the list there. False without memory. */
bool spec_use_queue(struct processor_spec *spec, struct queue_use use);

/* The name of the first queue that it names in that way, or NULL. */
const char *spec_queue_name(const struct processor_spec *spec, enum key_kind kind);
