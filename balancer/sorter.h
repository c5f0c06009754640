/*
 * Opens a parcel's first batch and sorts its flowfiles into new batches, without the lock. A node has one
 * sorter. Whoever needs it asks in each turn, until the answer is there. The parcel stays in use meanwhile,
 * so an answer is given only for the same question, and dropped if that is not asked in the next turn.
 */
#pragma once

#include "balancer/route.h"
#include "transport/batch/amendment.h"

struct sorted_part {
    struct buffer *batch; /* NULL if no flowfile goes there. */
    struct batch_builder builder;
    struct copier copier;
};

struct sorter {
    struct io_request request;

    /* The question. */
    uint64_t parcel_number; /* 0 while it is idle. */
    uint64_t *held;         /* A copy, or NULL. */
    struct route *route;    /* NULL if all go to one target. */
    bool splits;
    struct buffer *batch;

    /* The answer. It has parts only if it was to split. */
    struct batch_view *view;
    size_t first_target;
    struct sorted_part *parts; /* By their target. */
    size_t part_count;
    struct flowring_error error;
};

/* Returns whether the answer is there. It lasts until sorter_clear(), which must follow in this turn. */
bool sorter_ask(struct sorter *sorter, struct store *store, struct parcel *parcel, struct route *route,
                bool splits);
void sorter_clear(struct sorter *sorter);

/* At the end of each turn, and at the very end, when it blocks. */
void sorter_step(struct sorter *sorter, struct runtime *runtime);
void sorter_fini(struct sorter *sorter, struct runtime *runtime);
