#pragma once

#include "bench/control.h"
#include "bench/plan.h"

/*
 * Is one receiver for one trial, until the sender hangs up. `own` gives the peer and this end's node
 * settings, and the sender the rest. The sender is told of a failure.
 */
bool receiver_run(struct control *control, const struct trial_plan *own, struct flowring_error *error);
