/* The test of every pair: each server in turn sends to each of the others, steered from this machine. */
#pragma once

#include "bench/plan.h"

#include <jansson.h>

enum { PAIRED_SERVERS_MAX = 64 };

struct pair {
    const struct host_port *from;
    const struct host_port *to;
    json_t *report;                /* As the sender made it. NULL if it was not measured. */
    struct flowring_error why_not; /* Without a report. Empty if the test ended before its turn was over. */
};

/* Row by row: all those from the first server, then all those from the second. */
struct pair_table {
    const struct host_port *servers;
    size_t server_count;
    size_t count;
    struct pair *pairs;
};

/*
 * Measures the pairs of the plan's servers, and prints the table even if some fail or it is interrupted.
 * Call it with interrupts held. It succeeds only if every pair was measured.
 */
bool pairs_run(const struct trial_plan *plan, bool json, struct flowring_error *error);

/* pairs_report.c. The line for one pair has the work above it, if it is the first. */
bool pairs_print_line(const struct trial_plan *plan, const struct pair_table *table, const struct pair *pair,
                      struct flowring_error *error);
void pairs_print_table(const struct pair_table *table);
bool pairs_print_json(const struct pair_table *table, struct flowring_error *error);
