/* Clocks, and waits that Ctrl-C can end. */
#pragma once

#include "transport/base/basics.h"

#include <poll.h>

/* No wait sleeps longer than this without looking whether it should end. */
enum { TICK_MS = 50 };
#define TICK_NS (TICK_MS * MILLISECOND_NS)

/* A run fails once a receiver has been silent, or nothing has arrived, for this long. */
#define PATIENCE_NS (30 * SECOND_NS)

/* Monotonic, and the same for every process of a machine. */
uint64_t now_ns(void);

/* What all threads of this process have used, in the kernel too. */
uint64_t cpu_used_ns(void);

/*
 * Holds back SIGINT, SIGTERM and SIGHUP, so that children and directories can be cleared away first.
 * On their release, one that came meanwhile ends the process.
 */
void interrupts_hold(void);
void interrupts_release(void);
bool interrupted(void);

/* Polls until a descriptor is ready or the deadline passes: see `revents`. Fails if interrupted. */
bool poll_until(struct pollfd *fds, size_t count, uint64_t deadline_ns, struct flowring_error *error);
