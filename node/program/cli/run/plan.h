#pragma once

#include "node/program/cli/run/run.h"

enum plan_verdict { PLAN_NEW, PLAN_RESUME, PLAN_COMPLETE };

/*
 * Compares this run with the one in the locked work directory, and fails if that one is unfinished and may
 * not be resumed by this. Sets up a new run. For a complete one it fills in `outcome`.
 */
bool plan_settle(struct run *run, enum plan_verdict *verdict, struct run_outcome *outcome);

bool plan_record_completion(struct run *run, const struct run_outcome *outcome);

/* Why this run could not be resumed, to follow "because". Empty if it could. */
const char *plan_obstacle(const struct run *run);
