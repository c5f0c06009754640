/*
 * Finds what a flow that can run says but probably does not mean. What is surely not meant is a mistake, and
 * the rest is a doubt. Both become warnings, since a flow that a cluster has stored must keep running, and
 * only flow_parse_strictly() refuses a mistake.
 */
#pragma once

#include "node/program/flow/contents.h"

enum finding { DOUBT, MISTAKE };

/* Returns true, for `return note(...)` in a search that ends at its first finding. */
PRINTF_LIKE(4) bool note(struct flow *flow, enum finding finding, size_t line, const char *format, ...);

/* The first returns false without memory. The second is the part of it that reads what was typed. */
bool flow_review(struct flow *flow);
void find_typos(struct flow *flow);

/* False if either is NULL. */
bool same_text(const char *first, const char *second);

/* What follows `word` in the queue's strategy, or NULL if it has another. */
const char *strategy_after(const struct flow_queue *queue, const char *word);

/* keys.c: warns of attributes that a queue hashes by, or a route asks for, and that will not be there. */
void review_keys(struct flow *flow);
