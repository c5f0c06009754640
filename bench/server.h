/*
 * A receiver on another machine. It needs only one port: it listens there for a sender, gives the port to
 * its node for the length of the trial, and takes it back before it hangs up. A caller may instead
 * steer it, to send to other servers.
 */
#pragma once

#include "bench/plan.h"

/* Serves one caller after another, until interrupted. Prints its address once it listens. */
bool server_run(const struct trial_plan *plan, bool json, struct flowring_error *error);
