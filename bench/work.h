/* The part of a plan that one end chooses for the others, as it travels. Each end keeps its own tuning. */
#pragma once

#include "bench/plan.h"

#include <jansson.h>

json_t *work_to_json(const struct trial_plan *plan);

/* Holds it to the limits that the flags have. The plan borrows its strings. */
bool work_from_json(struct trial_plan *plan, json_t *work, struct flowring_error *error);
