/* The types of processor that a flow file may name, and the keys that all of them take. */
#pragma once

#include "node/program/processors/type.h"

enum { PROCESSOR_TYPES_MAX = 32 };

/* Ends with NULL. Each type has its own `keys`. */
extern const struct processor_type *const PROCESSOR_TYPES[PROCESSOR_TYPES_MAX];

/* Their fields are in the spec itself. Ends with a NULL name. */
extern const struct processor_key COMMON_KEYS[];
