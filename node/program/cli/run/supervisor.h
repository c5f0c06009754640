#pragma once

#include "node/program/cli/run/run.h"

/* From here on, Ctrl-C and its like wait for supervise() to notice them. */
bool supervisor_hold_signals(struct run *run);

/* Runs the nodes, and returns true only if everything was delivered. No child is left either way. */
bool supervise(struct run *run, struct run_outcome *outcome);
