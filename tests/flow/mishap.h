/* Makes things go wrong for a node at a chosen moment of its writing, and audits what it has delivered. */
#pragma once

#include "tests/flow/flow_support.h"

/* A flow in which each node reads its own file, that feed() adds to, and writes to out/NODE. */
const char *feeding_flow(const char *write_keys);

/* Adds the lines <first> to <last> for that node, all at once. */
void feed(const struct member *member, int first, int last);

/* Runs a line of sh in the scratch directory, which must succeed, and gives what it printed. */
const char *shell(const char *line);

/* Of the lines that feed() made, in all the files of all the directories out*, compressed or not. */
int count_delivered(void);
int count_distinct(void);

/* Waits until the lines up to `last` are there and the member has committed them. */
void await_delivered(struct member *member, int last);
void await_delivered_once(struct member *member, int last);

/* Restarts a member that has ended, to get that signal when it makes that call on that file. */
void restart_trapped(struct member *member, const char *file, const char *call, const char *signal);

/* Stops the member, and has it die after it has written these lines to the file, and before it commits. */
void crash_while_writing(struct member *member, const char *file, int first, int last);

/* From now on, no filesystem has extended attributes for this test's processes. */
void forbid_extended_attributes(void);
