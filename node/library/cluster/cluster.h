/*
 * Membership. Every node has an agent, which keeps a link to the coordinator, even if that is its own node.
 *
 *     agent  --- heartbeats, requests --->  coordinator  --- stores the roster --->  election provider
 *            <-- roster, flow, answers ---
 *
 * The coordinator tells nobody of a change before the provider has stored it, on condition that it still
 * holds the role. So a deposed coordinator changes nothing.
 *
 * These are state machines on a ring and under a lock of their own, so that no load on the data path can
 * delay a heartbeat. Only cluster_step() submits I/O. What would block is handed out as a task.
 */
#pragma once

#include "node/library/cluster/message.h"
#include "node/library/election/election.h"
#include "node/library/election/local_files.h"

/* Both are empty for a node that is alone or hosted. */
struct meeting_place {
    const char *servers; /* ZooKeeper's, or empty. */
    const char *path;    /* The root in ZooKeeper, or the cluster directory. */
};

/* See cluster_record.c. Zeroed is unrecorded. */
struct cluster_record {
    enum {
        RECORD_NONE,
        RECORD_ENDED,    /* It was moved out of its cluster on purpose. */
        RECORD_INFERRED, /* It has a flow but no record, so it was in a cluster of 0.1.0. */
        RECORD_KEPT,
    } kind;
    struct roster roster;
    char place[160]; /* Where that cluster met, in words. */
    bool is_at_home; /* The node is told to meet where that cluster did. */
    bool may_move;   /* The move-from option names that cluster. */
};

struct cluster_config {
    struct link_config link;
    uint64_t heartbeat_interval_ns;
    uint64_t heartbeat_misses;
    struct meeting_place place;
    const char *move_from; /* The option of that name. */
    uint64_t takeover_after_ns;
};

/* The caller's memory, from agent_ask() until it is answered or withdrawn. */
struct cluster_request {
    struct list entry;
    uint64_t number;
    enum message_kind kind;
    struct encoder body;
    bool is_sent;
    bool is_answered;
    enum flowring_status status;
    struct flowring_error outcome;
};

struct agent {
    struct link *link;      /* NULL between attempts. */
    uint64_t link_epoch;    /* 0 once the coordinator that it dialled has lost the role. */
    bool is_served;         /* A roster has come on this link. */
    uint64_t refused_epoch; /* Of a coordinator that this node cannot work with, or 0. */
    uint64_t retry_pause_ns;
    uint64_t retry_ns;
    struct flowring_error trouble;

    struct heartbeat heartbeat; /* The next to send. The node keeps its load report fresh. */
    struct activity activity;   /* Kept fresh by the node too. */
    bool must_beat;             /* One of the two has changed since the last heartbeat. */
    uint64_t sent_ns;
    struct bulletins outbox;

    struct cluster_record record; /* As the data directory had it at the start. */
    uint64_t recorded_serial;     /* Of the roster that is there now, if this run put it there. */
    uint64_t recorded_lineage;

    bool has_news;             /* Something below has changed that the data path acts on. */
    struct roster roster;      /* As last heard. */
    uint64_t members_revision; /* Counts the changes to its members. */
    uint64_t roster_heard_ns;
    struct bulletins bulletins;
    bool is_removed;
    uint64_t quorum;
    bool is_stale; /* This node was frozen or cut off, and has heard no roster since. */
    uint64_t in_touch_ns;
    uint64_t stepped_ns;

    struct flow_blob slots[FLOW_SLOT_COUNT];
    struct flow_blob flow; /* The roster's, or the last that was. */
    uint64_t flow_version;

    struct list requests;
    uint64_t request_count;
    struct encoder relay_out; /* See relay_queue.h. */
    struct encoder relay_in;
};

/* A change of flow, while the members store it. */
struct proposal {
    struct flow_blob flow; /* Its `bytes` are NULL if there is none. */
    struct encoder queues;
    bool force;
    uint64_t deadline_ns;
    struct member_link *proposer; /* NULL if it has gone. */
    uint64_t request_number;
};

struct coordinator {
    struct listener listener; /* Of struct member_link. */
    uint64_t term;            /* Counts the times that it has had to start again. */
    uint64_t serving_term;    /* It serves while this is the term. */
    uint64_t linked_term;     /* Its links are from this one. */

    struct roster roster;
    uint64_t stored_serial;
    uint64_t stored_version; /* The provider's. */
    bool has_new_counts;     /* Counts are stored too, but nobody waits for that. */
    uint64_t stored_ns;
    struct bulletins bulletins;
    struct flow_blob flow; /* The roster's, once some member has supplied it. */
    struct proposal proposal;
    bool is_founder; /* It found no roster and remembered none, but a member may. */
    uint64_t quorum; /* The largest that a member has reported in this term. */

    uint64_t whole_tick_count; /* Ticks in a row at which no member was awaited. */

    uint64_t revision; /* Counts all changes, those that need no storing too. */
    uint64_t tick_ns;
    bool must_review_plans;
    uint64_t reviewed_serial;
};

/* Tasks at the two sites run on different threads, so that a disk that hangs cannot hold up the roster. */
enum task_site { AT_PROVIDER, ON_DISK, TASK_SITE_COUNT };

struct cluster {
    struct runtime *runtime;
    struct cluster_config config;
    struct link_context links;
    struct leader leader;
    struct agent agent;
    struct coordinator coordinator;
    struct encoder scratch;
    uint64_t task_retry_ns[TASK_SITE_COUNT];
    uint64_t task_complaint_ns;
};

void cluster_init(struct cluster *cluster, struct runtime *runtime, const struct cluster_config *config);
void cluster_step(struct cluster *cluster);

/* Ends every link. Blocks. */
void cluster_close(struct cluster *cluster);
void cluster_fini(struct cluster *cluster);

void cluster_hear_coordinator(struct cluster *cluster, const struct leader *leader);

/* The agent dials again, since only a hello says which store a member has. */
void cluster_change_store(struct cluster *cluster, struct flowring_id store_id);

/* This node's, as far as it knows. */
enum flowring_node_state cluster_own_state(const struct cluster *cluster);

void agent_ask(struct cluster *cluster, struct cluster_request *request);

/* Takes over both, for the heartbeats. A change is sent at once. */
void agent_report(struct cluster *cluster, const struct load_report *load, const struct activity *activity);

/* For whoever else changes the agent's heartbeat or activity. */
void agent_beat_soon(struct cluster *cluster);

/* ---- The cluster record ---- */

/* Refuses ZooKeeper in place of a cluster directory, and the other way round, unless it may move. */
enum flowring_status cluster_record_read(struct cluster_record *record,
                                         const struct local_directory *directory,
                                         const struct meeting_place *place, const char *move_from,
                                         struct flowring_error *error);
void cluster_record_infer(struct cluster_record *record, const char *move_from);

void cluster_record_encode(struct encoder *out, const struct meeting_place *place,
                           const struct roster *roster, uint64_t now_ns);

/* Writing no bytes marks the record as ended. */
enum flowring_status cluster_record_write(const struct local_directory *directory,
                                          const struct encoder *bytes, struct flowring_error *error);

/* `found` says what is at `place` instead of the cluster `lineage`, as in "there is no cluster". */
enum flowring_status cluster_record_refuse(const struct cluster_record *record, uint64_t lineage,
                                           const struct meeting_place *place, const char *found,
                                           struct flowring_error *error);

/* ---- Tasks ---- */

enum task_kind {
    TASK_NONE,
    TASK_LOAD_ROSTER,
    TASK_STORE_ROSTER,
    TASK_STORE_RECORD,
    TASK_STORE_FLOW,
};

struct cluster_task {
    enum task_kind kind;
    uint64_t term;
    uint64_t epoch;
    uint64_t lineage;
    uint64_t serial;
    uint64_t version;
    size_t slot;
    struct digest digest;
    struct encoder bytes;
    enum flowring_status status;
    struct flowring_error error;
};

/* Reads the flows and the cluster record from the data directory. Blocks. */
enum flowring_status cluster_load(struct cluster *cluster, const struct local_directory *directory,
                                  struct flowring_error *error);

enum task_kind task_due(const struct cluster *cluster, enum task_site site);
bool task_start(struct cluster *cluster, enum task_site site, struct cluster_task *task);
void task_run(struct cluster_task *task, const struct flowring_provider *provider,
              const struct local_directory *directory); /* Without the lock. */
void task_finish(struct cluster *cluster, struct cluster_task *task);
