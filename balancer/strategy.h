/* The ways to spread a queue. Each is a row of one table. */
#pragma once

#include "transport/base/basics.h"

struct lane;
struct parcel;
struct queue;
struct route;

struct strategy {
    const char *name;
    bool takes_attribute;
    bool stays_here;
    bool names_nodes; /* Its attribute is a node's id. It lays out a route even without a lane. */

    /* Gives the route its targets, out of at least one eligible lane. Returns false without memory. */
    bool (*lay_out)(const struct queue *queue, struct route *route);

    /*
     * Chooses a lane with credit for a parcel that no lane is moving, or NULL for now. A strategy without
     * this is keyed: a flowfile has one right destination, and waits for it.
     */
    struct lane *(*adopt)(struct queue *queue, const struct parcel *parcel);
};

/* A strategy as a queue's settings name it. */
struct rule {
    const struct strategy *strategy;
    char attribute[NAME_SIZE];
};

#define RULE_SPELLINGS "round-robin|least-loaded|hash:ATTR|node:ATTR|single-node|local"

bool rule_parse(struct flowring_slice text, struct rule *rule);

struct rule_text {
    char text[FLOWRING_STRATEGY_SIZE];
};

struct rule_text rule_format(const struct rule *rule);

/* What peers compare. It is never 0, and tells the strategy, but of the attribute only whether it differs. */
uint64_t rule_code(const struct rule *rule);
const char *rule_code_strategy(uint64_t code);

static inline bool rule_is_keyed(const struct rule *rule) {
    return rule->strategy->adopt == NULL;
}
