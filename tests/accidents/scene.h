/* Real nodes that tail one log of numbered lines and write them as JSON, where marks show. */
#pragma once

#include "tests/admin/cluster.h"
#include "tests/flow/flow_support.h"
#include "tests/support/zookeeper.h"

#define QUEUE "queues: {events: {}}\n"
#define SOURCE "  - {name: read, type: tail, path: app.log, to: events}\n"
#define SINK "  - {name: store, type: write, from: events, directory: 'out/${node}', format: jsonl}\n"
#define WHOLE_FLOW QUEUE "processors:\n" SOURCE SINK
#define FLOW_WITHOUT_SINK QUEUE "processors:\n" SOURCE

extern struct zookeeper zookeeper;

/* Each suite's .fini. */
void scene_end(void);

/* Starts one with short timeouts, on ZooKeeper if that runs, and waits until it is connected. */
void join(struct member *member, const char *id, const char *const *extra);

/* Starts a, b and c, so that a is the primary, and applies the flow. */
void start_three(const char *flow);

void await_connection(struct member *member);
void await_primary(struct member *witness, const char *id);

/* Starts one that has ended again, with further arguments that win over its own, and returns at once. */
void relaunch(struct member *member, const char *const *extra);

/*
 * Starts one of the last release on ZooKeeper, with WHOLE_FLOW. The second also waits until it is connected.
 */
void launch_released(struct member *member, const char *id, const char *const *extra);
void start_released(struct member *member, const char *id, const char *const *extra);

/* Starts one that has ended again as that program, and waits until it is connected. */
void restart_as(struct member *member, const char *program);

/* Adds so many numbered lines to the log. */
void log_lines(size_t count);

struct audit {
    size_t missing;
    size_t repeats;
    size_t unmarked_repeats;
    size_t marked;
};

/* Compares all that was written with the log. */
struct audit audit_output(void);

/* Adds a few lines and waits for all, by when any repeat has come too. None may have come unmarked. */
struct audit await_every_line(void);

/* The first of its troubles, or "". Which that is may depend on a lost node's last heartbeat. */
const char *trouble_of(struct member *member);
int health_of(struct member *member);

/* Whether the member's status has a trouble, or a bulletin, that holds `text`. */
bool has_trouble(struct member *member, const char *text);
bool has_bulletin(struct member *member, const char *text);
