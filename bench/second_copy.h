/* One node's second copy during a trial. The node follows the sender's orders, which ring.h describes. */
#pragma once

#include <flowring/flowring.h>

#include <jansson.h>

/* The numbers cross the control connection. */
enum copy_stage { COPY_FILLING = 0, COPY_FILLED = 1, COPY_WHOLE = 2 };

/* Set `node`, and zero the rest. Without a node it stands for one copy, and every check passes. */
struct second_copy {
    struct flowring_node *node;
    struct flowring_buddy buddy;
    bool is_planned_whole;
    enum copy_stage stage;
};

/* Gives the node the members and the plans of an order. */
bool second_copy_obey(struct second_copy *copy, const json_t *order, struct flowring_error *error);

/* Brings `stage` up to date. Fails if the node has given its buddy up at any time since it was whole. */
bool second_copy_check(struct second_copy *copy, struct flowring_error *error);
