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

/* The queue that one of its type's keys names. NULL if the key is of another kind, or was not given. */
struct named_queue *spec_queue(const struct processor_spec *spec, const struct processor_key *key);

/* The name of the first queue that it takes from (KEY_FROM) or puts into (KEY_TO), or NULL. */
const char *spec_queue_name(const struct processor_spec *spec, enum key_kind kind);
