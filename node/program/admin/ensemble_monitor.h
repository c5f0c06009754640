/*
 * Keeps watch on the node's ZooKeeper servers. Each has a thread, so one that hangs delays no other, and
 * nothing else waits for any. A name server can hold a thread for as long as it likes, so they are never
 * joined, and the monitor lasts as long as the process.
 */
#pragma once

#include "node/program/admin/quorum.h"

/* Takes the servers' targets, and which are observers. `own` is the one that this node runs, or NULL. */
bool ensemble_monitor_start(const struct quorum *servers, const struct host_port *own,
                            struct failure *failure);

/* From the main thread, often: tells the members which server is this node's, and posts the bulletins. */
void ensemble_monitor_review(struct flowring_node *node);

/* What was last found. */
void ensemble_monitor_get(struct quorum *quorum);

/* Has every server asked anew, and waits a few seconds at most for that. */
void ensemble_monitor_refresh(struct flowring_node *node, struct quorum *quorum);

/* For how long this node's own server has given no answer. 0 if it has yet to give one since it started. */
uint64_t ensemble_monitor_own_silence_ns(uint64_t started_ns);
