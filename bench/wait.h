/* Waits that Ctrl-C can end. */
#pragma once

#include "node/program/base/clock.h"

#include <poll.h>

/* No wait sleeps longer than this without looking whether it should end. */
enum { TICK_MS = 50 };
#define TICK_NS (TICK_MS * MILLISECOND_NS)

/* A run fails once a receiver has been silent, or nothing has arrived, for this long. */
#define STALL_TIMEOUT_NS (30 * SECOND_NS)

/*
 * Holds back SIGINT, SIGTERM and SIGHUP, so that children and directories can be cleared away first.
 * On their release, one that came meanwhile ends the process.
 */
void interrupts_hold(void);
void interrupts_release(void);
bool interrupted(void);

/* Polls until a descriptor is ready or the deadline passes: see `revents`. Fails if interrupted. */
bool poll_until(struct pollfd *fds, size_t count, uint64_t deadline_ns, struct flowring_error *error);
