/* This store's progress number: see node/library/cluster/stores.c. Under the node's lock. */
#pragma once

#include "node/library/cluster/roster.h"

struct progress {
    struct sources *sources;
    uint64_t lineage; /* Of the cluster that the number counts in. */
    uint64_t number;
    uint64_t lsn;         /* From which the number is safe. */
    uint64_t safe_number; /* Only this may be reported, or a crash would look like a restored copy. */
    uint64_t work;        /* How much the store had done by then. */

    uint64_t first_number; /* Of this run, or 0 before it has heard a roster. */
    bool is_admitted;      /* The roster has `first_number`. Until then the store does nothing. */
};

/* `has_past` is for a store that was in a cluster of 0.1.0, which kept no progress. */
void progress_init(struct progress *progress, struct sources *sources, bool has_past);

/* Counts a step if the store has worked since the last. */
void progress_step(struct progress *progress);

/* Returns whether the safe number has grown. */
bool progress_notice_safety(struct progress *progress);

/* `known` is what the roster of the cluster `lineage` has for this member. */
void progress_hear(struct progress *progress, uint64_t lineage, struct known_store known);
