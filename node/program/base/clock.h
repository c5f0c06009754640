#pragma once

#include "transport/base/basics.h"

#include <time.h>

static inline uint64_t timespec_ns(struct timespec time) {
    return (uint64_t)time.tv_sec * SECOND_NS + (uint64_t)time.tv_nsec;
}

static inline uint64_t monotonic_ns(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return timespec_ns(now);
}

/* Since 1970. For what must mean the same after a restart, or on another node. */
static inline uint64_t realtime_ns(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    return timespec_ns(now);
}

/* As a timeout for poll(): rounded up, and at most a minute, so whoever waits longer looks at the clock
 * again. */
static inline int timeout_until(uint64_t due_ns, uint64_t now_ns) {
    uint64_t left_ms = due_ns > now_ns ? (due_ns - now_ns - 1) / MILLISECOND_NS + 1 : 0;
    return left_ms < 60000 ? (int)left_ms : 60000;
}

static inline uint64_t thread_cpu_ns(void) {
    struct timespec used = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return timespec_ns(used);
}
