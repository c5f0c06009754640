/* A node's membership in a cluster: the agent and the coordinator, with a thread, a ring and a lock of their
 * own. Neither that thread nor the election's ever takes the node's lock. A holder of the node's lock may
 * take the membership's, and carries the news both ways. */
#pragma once

#include "node/library/cluster/cluster.h"
#include "node/library/core/node.h"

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
    uint64_t heard_revision;   /* The agent's, when the members were last copied, */
    uint64_t members_revision; /* and when the balancer was last given them. */
    enum flowring_node_state own_state;
};

/* This store's progress number: see node/library/cluster/stores.c. */
struct progress {
    struct sources *sources;
    uint64_t lineage; /* Of the cluster that the number counts in. */
    uint64_t number;
    uint64_t lsn;         /* From which the number is safe. */
    uint64_t safe_number; /* Only this may be reported, or a crash would look like a restored copy. */
    uint64_t work;        /* How much the store had done by then. */

    uint64_t first_number; /* Of this run, or 0 before it has heard a roster. */
    bool is_admitted;      /* The roster has `first_number`. Until then the store does nothing. */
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

/* Returns once the cluster port is open, and `node->membership` is set. */
enum flowring_status membership_open(struct flowring_node *node, struct flowring_error *error);

/* Tells the coordinator that this node is stopping, and gives that a moment. NULL is allowed, in both. */
void membership_take_leave(struct membership *membership);
void membership_destroy(struct membership *membership);

/* status.c: with the node's lock. It lacks the shares and the priority. */
struct activity node_activity(const struct flowring_node *node);
void node_add_links(const struct flowring_node *node, struct activity *activity);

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

/* progress.c: `has_past` is for a store that was in a cluster of 0.1.0, which kept no progress. */
void progress_init(struct progress *progress, struct sources *sources, bool has_past);

/* Counts a step if the store has worked since the last. */
void progress_step(struct progress *progress);

/* Returns whether the safe number has grown. */
bool progress_notice_safety(struct progress *progress);

/* `known` is what the roster of the cluster `lineage` has for this member. */
void progress_hear(struct progress *progress, uint64_t lineage, struct known_store known);
/* The same for a stand-in, which leaves the owner's directory far behind. */
void progress_take_over(struct sources *sources, struct known_store known);
bool progress_is_behind(struct sources *sources, struct known_store known);
/* Marks all that a store holds, which has gone back in time or else come back from retirement. */
void progress_doubt(struct sources *sources, bool is_older);
