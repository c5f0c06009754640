/* Real nodes that run a flow given as text. Relative paths in it lie in the scratch directory. */
#pragma once

#include "tests/support/member.h"
#include "tests/support/scratch.h"

/*
 * Starts a member that seeds the cluster with the flow, unless that is NULL, and waits until it is connected.
 */
void start_node(struct member *member, const char *id, const char *flow);

void apply_flow(struct member *member, const char *flow);
void force_flow(struct member *member, const char *flow);

/* Runs `flowring nodes ACTION ID`, which must succeed. */
void act_on(struct member *member, const char *action, const char *id);

/* How many flowfiles `id` holds by the member's status, or -1. */
long long queued_on(struct member *member, const char *id);

/* These take a glob under the scratch directory, and go through its files in the order of their names. */
size_t count_files(const char *pattern);
size_t count_lines(const char *pattern);
const char *read_files(const char *pattern);

/* Waits for that many lines from `generate`, then checks that they are the numbers from 1, once each. */
void await_numbers(const char *pattern, size_t count);

void append_text(const char *name, const char *text);

struct text {
    const char *bytes;
    size_t size;
};

/* Adds a flowfile whose content is <number> to the package "packed", with so many further attributes. */
void pack(int number, struct text filename, struct text path, int more_count);

/* Waits until the file holds a process id. */
pid_t await_pid(const char *name);

/* Waits until the member holds no flowfiles, and has committed the last that it wrote. */
void await_drained(struct member *member);
