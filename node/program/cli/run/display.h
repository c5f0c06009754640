#pragma once

#include "node/program/cli/run/run.h"

struct progress_bar {
    uint64_t started_ns;
    uint64_t drawn_ns;
};

/* Both do nothing unless standard error is a terminal. The first draws at most ten times a second. */
void display_progress(struct progress_bar *progress, const struct run *run, struct totals delivered,
                      struct totals resumed);
void display_erase_progress(void);

/* Prints the closing table or its JSON, and flushes it. */
bool display_outcome(struct run *run, const struct run_outcome *outcome);
