/* A node's membership in a cluster: the agent and the coordinator, with a thread, a ring and a lock of their
 * own. Neither that thread nor the election's ever takes the node's lock. A holder of the node's lock may
 * take the membership's, and carries the news both ways. */
#pragma once

#include "node/library/cluster/cluster.h"
#include "node/library/core/node.h"
#include "node/library/core/progress.h"

/* What decides whether this node stands for the roles. */
struct eligibility {
    enum flowring_node_state state; /* This and the next are copied from the data path. */
    bool has_failed;

    uint64_t check_ns; /* When to check `pulse_count` again. */
    uint64_t pulse_count;
    unsigned silent_check_count;

    uint64_t vacant_ns;
    uint64_t has_better_ns;
    bool gives_way;
};

/* What the data path has taken from the membership, and given to it, so far. See exchange.c. */
struct exchange {
    uint64_t report_ns; /* When the next report is due. */
    uint64_t events_seen;
    uint64_t roster_serial;
    uint64_t flow_version;
    ARRAY(struct member) members;
    uint64_t members_revision; /* The agent's, when the balancer was last given the members. */
    enum flowring_node_state own_state;
};

struct membership {
    /* Fixed once it is started. */
    struct flowring_node *node;
    struct local_directory directory;
    struct address address;     /* Of the cluster port. */
    char cluster_dir[PATH_MAX]; /* Its real path, or empty. */

    atomic_bool wants_exchange;
    atomic_uint_least64_t pulse_count; /* Grows while the I/O thread turns and the journal moves. */

    /* Under the node's lock. */
    struct exchange exchange;
    struct progress progress;

    struct monitor monitor;
    struct runtime runtime;
    struct cluster cluster;
    struct node_thread thread;
    enum task_kind disk_task; /* What was due at the last turn. */

    struct node_thread election_thread;
    struct election_view view;
    struct eligibility eligibility;
    bool is_alerted;
    bool provider_is_busy;
    bool election_wants_provider;
};

/* Opens the data directory, but nothing in it. */
enum flowring_status membership_create(struct flowring_node *node, struct membership **membership,
                                       struct flowring_error *error);
enum flowring_status membership_start(struct membership *membership, struct flowring_error *error);

/* Tells the coordinator that this node is stopping, and gives that a moment. NULL is allowed, in both. */
void membership_take_leave(struct membership *membership);
void membership_destroy(struct membership *membership);

/* status.c: with the node's lock. It lacks the shares and the priority. */
struct activity node_activity(const struct flowring_node *node);

/* exchange.c: with the node's lock. A step exchanges only if that is due. */
void membership_exchange(struct flowring_node *node);
void membership_step(struct flowring_node *node);
void membership_call_for_exchange(struct membership *membership); /* Needs no lock. */

/* election_thread.c: the two callbacks take the membership as their context. */
enum flowring_status election_thread_start(struct membership *membership, struct flowring_error *error);
void election_alert(void *context);
void election_warn(void *context, const char *text);

/* Runs a source's call once the election is not using the provider. Without any lock. */
void election_run_call(struct membership *membership, struct provider_call *call);

/* fitness.c: the first two with the node's lock, and the others with the membership's. */
void fitness_describe(struct flowring_node *node, struct activity *activity);
void fitness_note_pulse(struct flowring_node *node);
/* Marks the activity as unfit while the disk hangs. Returns whether that changed it. */
bool fitness_report_hang(const struct membership *membership, struct activity *activity);
void fitness_review(struct membership *membership);
