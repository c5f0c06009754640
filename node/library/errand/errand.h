/*
 * An errand is a second's work on one member's share of a queue, which any member may ask for.
 *
 *     the host --> ask.c -- the coordinator's relay --> serve.c --> walk.c (list, read, drop), sweep.c
 *
 * The member keeps nothing between errands. Its answer says where it stopped, and the next goes on from
 * there. A relayed message may be lost, which the asker sees as a timeout. An errand for this node needs no
 * relay, and runs on the asker's thread. docs/reference/formats.md lists the fields.
 */
#pragma once

#include "node/library/core/thread.h"
#include "node/library/source/relay_queue.h"

/* Under the node's lock. */
struct errands {
    struct list askers;
    uint64_t asked_count;
    struct encoder inbox;      /* A relay queue. */
    struct node_thread thread; /* Started by the first errand that comes. */
};

/* With the lock. Returns false for a message that is not about errands. */
bool errands_hear(struct flowring_node *node, const struct relayed_message *relayed);

void errands_stop(struct flowring_node *node);
