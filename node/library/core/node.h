/*
 * A node: the state machines, the lock that guards them all, and its threads.
 *
 * The I/O thread owns the ring and steps the state machines. The state thread makes the sources' blocking
 * calls. The membership and election threads have their own lock: see membership.h. The host's threads encode
 * and decode batches, and take the node's lock to trade whole ones.
 */
#pragma once

#include "node/library/core/ages.h"
#include "node/library/core/copy/copies.h"
#include "node/library/core/monitor.h"
#include "node/library/core/options.h"
#include "node/library/core/peek.h"
#include "node/library/core/thread.h"
#include "node/library/election/election.h"
#include "node/library/source/relay_queue.h"
#include "node/library/source/source.h"
#include "transport/base/forks.h"

/* A stand-in is hosted by the buddy that takes it over. */
enum node_kind { NODE_ALONE, NODE_ELECTED, NODE_HOSTED, NODE_STAND_IN };

/* See errand/internal.h. */
struct errands {
    struct list askers;
    uint64_t asked_count;
    struct encoder inbox;      /* A relay queue. */
    struct node_thread thread; /* Started by the first errand that comes. */
};

/* See fitness.c. */
struct fitness {
    enum flowring_fitness of_host;
    char trouble[FLOWRING_TROUBLE_SIZE];
    bool uses_cluster_state;
    uint64_t had_room_ns;
    uint64_t durable;     /* The journal's safe position at the last pulse, */
    uint64_t measured_ns; /* and when it had last changed its files. */
};

/* Who leads, as the election last showed it or the host told it. */
struct election_view {
    struct leader leaders[ROLE_COUNT];
    uint64_t change_counts[ROLE_COUNT];
    uint64_t lease_end_ns; /* From then on, this node's roles may have passed to others. */
    uint64_t observed_ns;  /* When the look that showed all this began. */
    struct flowring_error trouble;
};

struct state_thread {
    struct node_thread thread;
    bool has_task;     /* The cluster has a file to write. */
    bool call_failed;  /* The last provider call settled nothing. */
    struct list peeks; /* That are yet to be made. */
    pthread_mutex_t
        provider_lock; /* A host's provider takes one call at a time, and takeovers make some too. */
};

struct flowring_node {
    /* Fixed once the node is open. */
    struct node_config config;
    enum node_kind kind;
    unsigned fork_depth;
    struct address address;        /* Of the load-balance port. */
    struct address advertised;     /* The same, as others dial it. */
    struct membership *membership; /* NULL unless it is elected. */
    struct election election;
    uint64_t opened_ns;
    uint64_t id_high; /* Of the flowfiles that are put in this run. */

    atomic_uint_least64_t id_low;

    struct monitor monitor;
    struct runtime runtime;
    struct keyring keyring; /* To change it, take the membership's lock too. */
    struct store store;
    struct network network;
    struct balancer balancer;
    struct sources sources;
    struct copies copies;
    struct index queues;
    struct election_view roles;
    struct fitness fitness;
    char metadata[FLOWRING_METADATA_SIZE];
    struct encoder processors; /* The host's, as they go into a heartbeat. */
    struct ages ages;
    struct errands errands;
    struct notifier event_notifier;
    bool has_told_of_size;
    struct node_thread io_thread;
    struct state_thread state_thread;
};

/* Flowfiles that were put, and those of them that lacked the attribute that their queue hashes by. */
struct key_tally {
    uint64_t count;
    uint64_t keyless_count;
};

struct flowring_queue {
    char name[NAME_SIZE];
    struct flowring_node *node;
    struct queue balanced;
    struct key_tally keys; /* Since they were last judged. */
    uint64_t complaint_ns; /* Missing keys cause no bulletin before this. */

    /* Where a put goes. A fan-out has only these and its node, and any other queue lists itself. */
    size_t branch_count;
    struct flowring_queue *branches[];
};

static inline bool queue_is_fan_out(const struct flowring_queue *queue) {
    return queue->branches[0] != queue;
}

/*
 * A forked child has a node's memory, but not its threads or descriptors. Every public call asks this first.
 */
static inline bool node_is_inherited(const struct flowring_node *node) {
    return node->fork_depth != fork_depth;
}

enum flowring_status refuse_inherited(struct flowring_error *error);

/* Both that and the struct's size, for a call that cannot say why it refuses. Without the lock. */
bool node_can_fill(struct flowring_node *node, const void *sized, const char *name);

static inline void node_lock(struct flowring_node *node) {
    monitor_lock(&node->monitor);
}

static inline void node_unlock(struct flowring_node *node) {
    monitor_unlock(&node->monitor);
}

static inline bool has_become_safe(const struct condition *condition) {
    return store_is_safe(condition->subject, condition->number);
}

/* For a caller that is about to wait for it. */
static inline struct condition condition_of_safety(struct store *store, uint64_t lsn) {
    journal_hasten(&store->journal, lsn);
    return (struct condition){has_become_safe, store, lsn};
}

/* Waits, with the lock, until all that has been journaled is safe. */
static inline enum flowring_status node_await_safety(struct flowring_node *node,
                                                     struct flowring_error *error) {
    return monitor_await(&node->monitor, condition_of_safety(&node->store, node->store.journal.appended),
                         &(struct timeout){FLOWRING_FOREVER, 0}, NULL, error);
}

static inline enum flowring_status name_check(const char *name, const char *what,
                                              struct flowring_error *error) {
    if (name != NULL && name_is_valid(name))
        return FLOWRING_OK;
    return FAIL(error, FLOWRING_INVALID, "%s takes 1 to %d bytes, and no control characters", what,
                FLOWRING_NAME_BYTES_MAX);
}

/* node.c: `config` and `keyring` are the stand-in's own. */
enum flowring_status node_open_stand_in(const struct node_config *config, const struct keyring *keyring,
                                        uint64_t incarnation, struct flowring_node **opened,
                                        struct flowring_error *error);

/* io_thread.c: blocks, on that thread. */
enum flowring_status node_open_store(struct flowring_node *node, struct flowring_error *error);

/* io_thread.c: returns once the store is recovered and the port is open. */
enum flowring_status io_thread_start(struct flowring_node *node, struct flowring_error *error);

/* state_thread.c */
enum flowring_status state_thread_start(struct flowring_node *node, struct flowring_error *error);

/* Without any lock. */
void node_run_provider_call(struct flowring_node *node, struct provider_call *call);
/* Returns once the prepared commits are settled, or there is no settling them now. */
void state_thread_drain(struct flowring_node *node);

/* members.c: these need the lock. */
void node_hear_members(struct flowring_node *node, const struct member *members, size_t count,
                       enum flowring_node_state own_state);
void node_hear_leader(struct flowring_node *node, enum flowring_role role, const struct leader *leader);
bool node_holds(const struct flowring_node *node, enum flowring_role role);

/* join.c: finds the addresses, the secret and the provider, before anything is stored. */
enum flowring_status node_prepare_to_join(struct flowring_node *node, struct flowring_error *error);
enum flowring_status node_join(struct flowring_node *node, struct flowring_error *error);

/* journal.c: refuses a newer format, before a secret or a flow is written to the directory. */
enum flowring_status data_dir_check_format(const char *data_dir, struct flowring_error *error);
enum flowring_status data_dir_check_id(const char *data_dir, const char *id, struct flowring_error *error);

/* secret.c: the caller wipes the keyring, whatever the outcome. */
enum flowring_status secret_load(const char *path, bool may_create, struct keyring *keyring,
                                 struct flowring_error *error);
void keyring_describe(const struct keyring *keyring, char id[FLOWRING_SECRET_ID_SIZE]);

/* errand/serve.c: the first with the lock. It returns false for a message that is not about errands. */
bool errands_hear(struct flowring_node *node, const struct relayed_message *relayed);
void errands_stop(struct flowring_node *node);

/* queue.c */
void node_destroy_queues(struct flowring_node *node);
/* With the lock. NULL if there are too many, or the node has stopped. */
struct flowring_queue *node_open_queue(struct flowring_node *node, const char *name,
                                       const struct queue_config *config);
