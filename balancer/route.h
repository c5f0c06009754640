/* What a session needs to sort flowfiles by destination. Immutable, so it is read without the lock. */
#pragma once

#include "balancer/strategy.h"
#include "transport/base/checksum.h"
#include "transport/store/room.h"

enum { SLOT_COUNT = 4096 };

struct route {
    size_t references; /* Under the lock. */
    struct tally batch_limit;

    /* With slots, the attribute's hash chooses. Without, the targets take turns. */
    uint16_t *slots;
    struct flowring_slice attribute;
    char attribute_text[NAME_SIZE];
    bool keys_are_ids; /* So a flowfile without the attribute has a key of its own. */

    size_t target_count;
    struct shelf *targets[];
};

static inline struct route *route_retain(struct route *route) {
    route->references++;
    return route;
}

/* NULL is allowed. */
void route_release(struct route *route);
