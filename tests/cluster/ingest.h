/* Three real nodes on real ZooKeeper, tailing a log to which numbered lines are being written throughout. */
#pragma once

#include "tests/support/member.h"
#include "tests/support/scratch.h"
#include "tests/support/zookeeper.h"

enum { NODE_COUNT = 3 };

extern struct zookeeper zookeeper;
extern struct member nodes[NODE_COUNT];

/* Returns once every node has written some of the log. */
void ingest_start(size_t server_count);

/* Likewise, with creator-only access, and a copy of the secret for each node at secret_path_of(). */
void ingest_start_guarded(void);
const char *secret_path_of(size_t index);
void secret_copy_to(size_t index);

/* Each suite's .fini. */
void ingest_stop(void);

/* Asks any running node. */
struct member *await_holder(const char *role);
struct member *node_other_than(const struct member *member);

/* Waits until a line that is written from now on has come out on that node. */
void await_fresh_line_at(const struct member *member);
void await_fresh_lines_everywhere(void);

/* How many lines have come out on that node. */
size_t line_count_at(const struct member *member);

/*
 * Ends the log, and waits for all of it. Once the nodes have stopped, each line must be there exactly once.
 */
void assert_every_line_arrives_once(void);
