#pragma once

#include "transport/base/basics.h"

#include <time.h>

static inline uint64_t timespec_ns(struct timespec time) {
    return (uint64_t)time.tv_sec * SECOND_NS + (uint64_t)time.tv_nsec;
}

static inline uint64_t clock_ns(clockid_t clock) {
    struct timespec time;
    ASSERT(clock_gettime(clock, &time) == 0);
    return timespec_ns(time);
}

/* It is the same for every process of a machine. */
static inline uint64_t monotonic_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

/* Since 1970. For what must mean the same after a restart, or on another node. */
static inline uint64_t realtime_ns(void) {
    return clock_ns(CLOCK_REALTIME);
}

static inline uint64_t thread_cpu_ns(void) {
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* A timeout for poll(): rounded up, and at most a minute, so a longer wait reads the clock again. */
static inline int timeout_until(uint64_t due_ns, uint64_t now_ns) {
    uint64_t left_ms = due_ns > now_ns ? (due_ns - now_ns - 1) / MILLISECOND_NS + 1 : 0;
    return left_ms < 60000 ? (int)left_ms : 60000;
}
