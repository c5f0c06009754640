/* From a key to its slot. It runs for each flowfile, and a call would cost more than a short key's hash. */
#pragma once

#include "balancer/route.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static inline size_t slot_of_key(struct flowring_slice key) {
    return XXH3_64bits(key.data, key.size) % SLOT_COUNT;
}
