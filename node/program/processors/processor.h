/*
 * A processor is a function that runs on a thread of its own with a session of its own, until it is done,
 * fails or is asked to stop. type.h says how a flow names and configures one.
 *
 * Inside a processor, a function that returns false means "go no further". It has set `failure` unless the
 * reason is a stop or the loss of the primary role.
 */
#pragma once

#include "node/program/processors/health.h"

#include <flowring/flowring.h>

#include <pthread.h>
#include <stdatomic.h>

/* The longest that a processor waits for work or for room without looking for a stop. */
enum { PROCESSOR_TICK_MS = 50 };

struct totals {
    uint64_t flowfiles;
    uint64_t bytes; /* Of content. */
};

static inline void totals_add(struct totals *sum, struct totals more) {
    sum->flowfiles += more.flowfiles;
    sum->bytes += more.bytes;
}

/* Totals are committed ones, and include those from before a restart. */
enum processor_news {
    PROCESSOR_DELIVERED, /* A sink has recovered, or has finished with more flowfiles. */
    PROCESSOR_DRAINED,   /* A source has put all that it ever will. */
    PROCESSOR_FAILED,
};

struct processor;

struct processor_host {
    struct flowring_node *node;
    const char *node_id;
    const char *data_dir;
    const struct network_config *network; /* NULL under `flowring run`, whose processors use none. */
    struct site_server *site_server;      /* The node's Site-to-Site server. Likewise. */
    bool sync;                            /* The node's durability is `sync`, so output must be synced too. */
    bool is_long_running; /* Nobody can put things right and start over, so report damage and go on. */
    bool is_stand_in;     /* The node is lost, and another is taking it over. */
    void *context;
    /* Called on the processor's thread, so it may read `totals` and `failure`. May be NULL. */
    void (*hear)(void *context, const struct processor *processor, enum processor_news news);
    /* Likewise, before the commit that moves a flowfile to a failure queue. */
    void (*hear_set_aside)(void *context, const struct flowring_flowfile *flowfile, const char *reason);
};

typedef void processor_main(struct processor *processor, const void *config);

struct processor {
    /* Set before processor_start(), and borrowed until processor_join(). */
    const struct processor_host *host;
    const char *name;
    const char *state_key;
    enum flowring_state_scope scope; /* Where a source keeps its position. */
    processor_main *main;
    const void *config;
    struct health *health; /* NULL for one that is no part of a flow. */
    bool is_source;

    /* For its own thread. */
    struct flowring_session *session;
    struct totals totals;
    struct failure failure;
    bool failure_told;
    bool has_misread;   /* The failure will recur until the format of its input is set otherwise. */
    bool met_duplicate; /* The failure is that a run met a possible duplicate, and will always recur. */
    bool deposed;       /* The last call was refused because this node is not the primary. */

    atomic_bool stopping;
    atomic_bool is_winding_down; /* It is to finish the work in hand, and begin no more. */
    atomic_bool is_leaving;      /* The stop is for good, so a sink finishes its files. */
    atomic_bool is_waiting;      /* In processor_wait(). */
    atomic_bool running_command; /* It waits for a program of the user's, which may take any time. */
    _Atomic uint64_t flaw_count; /* Records that went on in spite of a flaw. See splitter.h. */
    int stop_fd;
    pthread_t thread;
};

/* ---- For the host ------------------------------------------------------------------------------- */

bool processor_start(struct processor *processor, struct failure *failure);
void processor_ask_to_stop(struct processor *processor);

static inline bool processor_is_started(const struct processor *processor) {
    return processor->session != NULL;
}

/* Returns whether a started processor has ended by that monotonic time, and frees its thread if so. */
bool processor_reap(struct processor *processor, uint64_t deadline_ns);

/* How long a started processor's thread has run, or 0 if it has ended. */
uint64_t processor_time_ns(const struct processor *processor);

/* For a node that is about to close. It is shut down to free a processor still stuck after `grace_ms`. */
void processor_join(struct processor *processor, int grace_ms);

void post_bulletin(struct flowring_node *node, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* ---- For processors ----------------------------------------------------------------------------- */

static inline bool processor_is_stopping(const struct processor *processor) {
    return atomic_load_explicit(&processor->stopping, memory_order_relaxed);
}

/* Counts flowfiles that it has finished with: those that it takes, or for a source those that it puts. */
static inline void processor_count(const struct processor *processor, uint64_t count) {
    if (processor->health != NULL && count > 0)
        processor->health->done_count += count;
}

/* Whether to repeat a call that was given PROCESSOR_TICK_MS. */
static inline bool processor_retries(const struct processor *processor, enum flowring_status status) {
    return (status == FLOWRING_AGAIN || status == FLOWRING_FULL) && !processor_is_stopping(processor);
}

/* Returns whether a call on `session` succeeded, and records why if not. */
bool processor_check(struct processor *processor, const struct flowring_session *session,
                     enum flowring_status status);

enum wait_result { WAIT_READABLE, WAIT_TIMEOUT, WAIT_STOP };

/* Waits for `fd`, which may be -1 for a plain pause. A timeout of -1 is none. */
enum wait_result processor_wait(struct processor *processor, int fd, int timeout_ms);

/* Like flowring_take(), but asleep until there is work or a stop. It may answer FLOWRING_AGAIN early. */
enum flowring_status processor_take(struct processor *processor, struct flowring_queue *queue,
                                    size_t count_max, int timeout_ms);

/* Like flowring_commit() without a timeout, but gives up soon after a stop. */
enum flowring_status processor_commit(struct processor *processor, struct flowring_session *session);

/* Posts the bulletin "NAME: message", for trouble that was survived. */
void processor_report(struct processor *processor, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void processor_tell(struct processor *processor, enum processor_news news);

/* Tells of a failure, if there is one, at once. Otherwise the host hears of it when the processor returns. */
void processor_tell_failure(struct processor *processor);
