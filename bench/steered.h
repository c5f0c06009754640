/*
 * A server that sends to other servers, one at a time, as a caller on a third machine tells it.
 *
 *     caller                                   server
 *     {"work", "corpus", "corpus_bytes"}, and then those bytes
 *                                              {}
 *     {"host", "port"}                                                        this and the rest for each pair
 *     {}, each tick
 *                                              {} to each, and at last {"report"} or {"failure"}
 *     hangs up, which also ends a trial
 *                                              hangs up, once it listens again
 */
#pragma once

#include "bench/control.h"
#include "bench/plan.h"

/* Obeys until the caller hangs up. `own` gives this end's node settings. No other thread may be running. */
bool steered_run(struct control *caller, const struct trial_plan *own, struct flowring_error *error);
