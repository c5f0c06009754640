/* What a session needs to sort flowfiles by destination. Immutable, so it is read without the lock. */
#pragma once

#include "balancer/strategy.h"
#include "transport/base/checksum.h"
#include "transport/store/room.h"

enum { SLOT_COUNT = 4096 };

struct addressee {
    char id[NAME_SIZE];
    size_t target;
};

struct route {
    size_t references; /* Under the lock. */
    struct tally batch_limit;

    /* With slots, the attribute's hash chooses. Without, the targets take turns. */
    uint16_t *slots;
    struct flowring_slice attribute;
    char attribute_text[NAME_SIZE];
    bool keys_are_ids; /* So a flowfile without the attribute has a key of its own. */

    /*
     * If the attribute names a node: those that it may, by id. Slots then serve only for one that has gone.
     */
    struct addressee *addressees;
    size_t addressee_count;

    size_t target_count;
    struct shelf *targets[];
};

static inline struct route *route_retain(struct route *route) {
    route->references++;
    return route;
}

/* NULL is allowed. */
void route_release(struct route *route);

const struct addressee *route_find_addressee(const struct route *route, struct flowring_slice id);

/* For a flowfile that has to go somewhere. The route must have slots. */
size_t route_target(const struct route *route, struct flowring_slice key);
