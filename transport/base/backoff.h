#pragma once

#include "transport/base/basics.h"

/* The pause that follows `last_ns`, which is 0 after a success: it doubles from the least to the most. */
static inline uint64_t backoff_next(uint64_t last_ns, uint64_t least_ns, uint64_t most_ns) {
    return MIN(MAX(2 * last_ns, least_ns), most_ns);
}
