/*
 * What the state machines of one node share: the I/O seam, the time, and the ways to report.
 *
 * They run under the node's lock. Any thread that holds it may change their state, but only their
 * `_step` functions submit I/O, and only the I/O thread calls those.
 */
#pragma once

#include "transport/base/buffer.h"
#include "transport/base/counters.h"
#include "transport/base/error.h"

enum { EVENT_COUNT_MAX = 128 };

struct event {
    enum flowring_event_kind kind;
    enum flowring_severity severity;
    struct flowring_error text;
};

struct runtime {
    struct io *io;
    struct buffer_pool buffers;
    struct counters counters;
    uint64_t now_ns;      /* When this turn began. */
    uint64_t deadline_ns; /* When the next is due. */

    enum flowring_status failure; /* Once set, nothing more is written, sent or acknowledged. */
    struct flowring_error failure_text;

    struct event events[EVENT_COUNT_MAX];
    uint64_t events_posted;
    uint64_t events_taken;
};

/* Asks for a turn at `time_ns`, if that is still to come. */
static inline void runtime_wake_at(struct runtime *runtime, uint64_t time_ns) {
    if (time_ns > runtime->now_ns)
        runtime->deadline_ns = MIN(runtime->deadline_ns, time_ns);
}

/* Whether `time_ns` has come. If not, there will be a turn when it does. */
static inline bool runtime_reached(struct runtime *runtime, uint64_t time_ns) {
    runtime_wake_at(runtime, time_ns);
    return time_ns <= runtime->now_ns;
}

/* Asks for another turn at once. */
static inline void runtime_wake(struct runtime *runtime) {
    runtime->deadline_ns = 0;
}

PRINTF_LIKE(4)
void runtime_post_as(struct runtime *runtime, enum flowring_severity severity, enum flowring_event_kind kind,
                     const char *format, ...);

#define runtime_post(runtime, ...) runtime_post_as(runtime, FLOWRING_SEVERITY_INFO, __VA_ARGS__)

/* A bulletin tells of a fault. An alarm is one of a grave fault, and a notice of an order or a fault's end.
 */
#define RUNTIME_BULLETIN(runtime, ...) \
    runtime_post_as(runtime, FLOWRING_SEVERITY_WARNING, FLOWRING_EVENT_BULLETIN, __VA_ARGS__)
#define RUNTIME_ALARM(runtime, ...) \
    runtime_post_as(runtime, FLOWRING_SEVERITY_ERROR, FLOWRING_EVENT_BULLETIN, __VA_ARGS__)
#define RUNTIME_NOTICE(runtime, ...) runtime_post(runtime, FLOWRING_EVENT_BULLETIN, __VA_ARGS__)

/* Stops the node, for a fault that it cannot survive. What is on disk stays good for the next start. */
void runtime_fail(struct runtime *runtime, enum flowring_status status, const struct flowring_error *error);
void runtime_fail_no_memory(struct runtime *runtime);

/* FLOWRING_OK, or the failure that has stopped it. */
static inline enum flowring_status runtime_check(const struct runtime *runtime,
                                                 struct flowring_error *error) {
    if (runtime->failure != FLOWRING_OK && error != NULL)
        *error = runtime->failure_text;
    return runtime->failure;
}

/* Zeroed memory, or NULL with the node stopped. */
void *runtime_allocate(struct runtime *runtime, size_t size);
