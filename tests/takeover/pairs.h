/* The scene of tests/accidents with two copies, a steady load, and the loss of machines. */
#pragma once

#include "tests/accidents/scene.h"

/* Without a sink, what is logged stays in the journals. */
#define BACKLOG_FLOW "queues: {events: {compress: none}}\nprocessors:\n" SOURCE

/* Values of takeover-after. */
#define SOON "500ms"
#define NEVER "never"

/* A node drops out after 1.6 s. */
#define BRISK "--heartbeat-interval", "200ms", "--link-timeout", "2s", "--segment-bytes", "64K"

/* Each suite's .fini. */
void pairs_end(void);

/* As join(), with BRISK. ZooKeeper has two copies by default, and a cluster directory is told to. */
void pair_join(struct member *member, const char *id, const char *takeover_after, const char *const *extra);

/* Starts a, b and c, so that a has both roles, applies the flow, and waits until every copy is whole. */
void pairs_start(const char *takeover_after, const char *flow);

/* The member that has this one's whole copy by its own account, or "". */
const char *buddy_id_of(struct member *member);
struct member *buddy_of(struct member *member);

/* Waits until each of a, b and c that runs has a whole copy on one that runs. */
void await_pairs(void);

/* Logs so many lines under a flow without a sink, and waits until all are stored, and some on each node. */
void backlog_add(size_t count);

/* A thread logs lines from load_start() until the audit. */
void load_start(void);
void await_fresh_output(const struct member *member);
const char *output_of(const struct member *member);

/* Ends the load, waits for every line, and returns the audit. None may have come again unmarked. */
struct audit finish_audit(void);
void assert_each_line_once_and_unmarked(void);

/* Kills it, and deletes its data directory. */
void destroy(struct member *member);

void await_takeover(struct member *witness, const struct member *lost);

/*
 * Nodes that start afterwards can be frozen "before" or "after" their sink's next write, which takes a load.
 */
void traps_install(void);
void freeze_at_write(struct member *member, const char *moment);
