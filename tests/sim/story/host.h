/*
 * The program on each machine. It opens a node, runs workers on the public API, and reopens it if it fails.
 */
#pragma once

#include "tests/sim/story/audit.h"

/* The first are the consumers, by their queue. */
enum worker_kind { PRODUCER = QUEUE_COUNT, SOURCE, OPERATOR, WORKER_COUNT };

/* What is known of one worker's commits, across the runs of its host. */
struct commit_log {
    bool is_kept; /* Each commit also stores its number as local state, which settles the unknown ones. */
    uint64_t last_number;
    uint64_t last_done_number;
    struct list unknown;
};

struct host {
    struct machine *machine;
    struct flowring_node *node; /* NULL while it is not open. */
    struct flowring_queue *queues[QUEUE_COUNT];
    struct commit_log logs[WORKER_COUNT];
    uint64_t flow_version;
    uint64_t stalled_until_ns; /* Its consumers are. */

    uint64_t delay_ns;
    bool is_up; /* From before it opens its node until after it has closed it. */
    uint64_t ended_ns;
    bool must_close;
    bool is_retired; /* It stays closed. */
    bool may_be_damaged;
    bool was_forced_out;
    bool may_be_new;   /* It may have been removed, and so have nothing to get back after losing its disk. */
    bool is_zombie;    /* A stand-in has been opened for the run of its node that is still open. */
    bool is_destroyed; /* It is retired with flowfiles that only its buddy has. */
    char move_from[FLOWRING_CLUSTER_ID_SIZE];
    bool has_put_in_calm;
};

extern struct host hosts[MACHINE_COUNT_MAX];

void host_init(size_t index);
void host_start(struct host *host, uint64_t delay_ns);
void host_kill(struct host *host);
void host_cut_power(struct host *host);

/* For a host that is not running, whose store was wiped or has gone back in time. */
void host_forget_commits(struct host *host);

enum flowring_node_state host_state(const struct host *host);

/* Whether it is connected, has put its last, and holds nothing. */

/* Whether some member has never heard of another, and so would not wait for it. */
bool hosts_have_a_stranger(void);

uint64_t host_progress(const struct host *host); /* Of its store, or the largest number if unknown. */
bool host_is_drained(const struct host *host);
void host_describe(const struct host *host);
