/* Status, counters, events and bulletins. */
#ifndef FLOWRING_WATCH_H
#define FLOWRING_WATCH_H

#include <flowring/copies.h>
#include <flowring/flowfile.h>
#include <flowring/secret.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum flowring_role { FLOWRING_PRIMARY = 0, FLOWRING_COORDINATOR = 1 };

/* Only a connected node takes puts, receives flowfiles and stands for primary. */
enum flowring_node_state {
    FLOWRING_CONNECTED = 0,
    FLOWRING_CONNECTING = 1,   /* It has yet to hear from the coordinator, or to get the current flow. */
    FLOWRING_DISCONNECTED = 2, /* It was stopped, fell silent or was told to. Its keys wait for it. */
    FLOWRING_OFFLOADING = 3, /* Takes find nothing, and the flowfiles of its open queues go to the others. */
    FLOWRING_OFFLOADED = 4,
    FLOWRING_REMOVED = 5, /* Only ever of this node. It stays out until it is opened again. */
};

/* Returns static text, such as "connected". */
const char *flowring_node_state_name(enum flowring_node_state state);

#define FLOWRING_IO_NAME_SIZE 16

struct flowring_io_choice {
    size_t size;
    char io[FLOWRING_IO_NAME_SIZE]; /* "uring" or "epoll". */
    char note[512]; /* For a log: why "auto" fell back, and which settings epoll turns off. Or empty. */
};

/* Tries which I/O back end a node with these settings would use here, or fails as opening it would. */
enum flowring_status flowring_io_choose(const struct flowring_setting *settings,
                                        struct flowring_io_choice *choice, struct flowring_error *error);

/* Tries whether the link that these settings name can be had here, and fails as opening a node would. */
enum flowring_status flowring_link_check(const struct flowring_setting *settings,
                                         struct flowring_error *error);

#define FLOWRING_CLUSTER_ID_SIZE 24
#define FLOWRING_TROUBLE_SIZE 256

struct flowring_node_status {
    size_t size;
    char id[FLOWRING_NAME_BYTES_MAX + 1];
    char primary_id[FLOWRING_NAME_BYTES_MAX + 1]; /* Empty while there is none. */
    char coordinator_id[FLOWRING_NAME_BYTES_MAX + 1];
    uint64_t primary_epoch;
    uint64_t coordinator_epoch;
    uint16_t balance_port; /* The one that was chosen, if the setting was 0. */
    bool primary;
    bool coordinator;
    bool disk_full; /* The journal cannot grow, so the node pushes back. */
    enum flowring_node_state state;
    uint16_t cluster_port;
    uint64_t flow_version; /* Of what flowring_flow_get() gives. 0 while there is none. */
    char trouble[512];     /* Why it is out of touch, or else what keeps any member from working. Or empty. */
    char io[FLOWRING_IO_NAME_SIZE]; /* These two are as in struct flowring_io_choice. */
    char io_note[512];
    char cluster_id[FLOWRING_CLUSTER_ID_SIZE]; /* Empty until it has joined, and if it is alone or hosted. */
    uint64_t feature_level;                    /* The lowest of any member. Release 0.1.0 has 0. */
    enum flowring_copy_state copy_state;
    uint64_t mirror_count; /* Other members' second copies that this node keeps. */
};

/* Returns the error that stopped the node, if one has. Then only closing it is left; its data is safe. */
enum flowring_status flowring_node_status_get(struct flowring_node *node, struct flowring_node_status *status,
                                              struct flowring_error *error);

/* The primary's role goes to the member that has most use for it, unless the nodes are hosted. */
enum flowring_fitness {
    FLOWRING_FIT = 0,    /* The default. */
    FLOWRING_NEEDED = 1, /* The host runs what the role is for, so members that are merely fit give way. */
    FLOWRING_UNFIT = 2,  /* The host cannot work, so this node gives way to any that can. */
};

/* `trouble` is for the status of every member, and is cut to FLOWRING_TROUBLE_SIZE. NULL is none. */
void flowring_set_fitness(struct flowring_node *node, enum flowring_fitness fitness, const char *trouble);

/*
 * Fails with the cause while this node is unfit: its host says so, it has stopped, or its disk is full or
 * hangs. A node that elects answers even then, when other calls may block.
 */
enum flowring_status flowring_health_check(struct flowring_node *node, struct flowring_error *error);

/* Committed flowfiles on this node. Bytes count content and attributes, before compression. */
struct flowring_queue_status {
    size_t size;
    uint64_t queued_count; /* For this node's consumers, including those taken and not yet committed. */
    uint64_t queued_bytes;
    uint64_t outbound_count; /* Waiting for room at their destination, or for its ack. */
    uint64_t outbound_bytes;
    uint64_t in_doubt_count; /* Of the outbound: assigned to a peer that is now out of reach. */
    uint64_t opening_count;  /* Destinations that seem to be up, but take nothing from this queue yet. */
    char note[FLOWRING_TROUBLE_SIZE]; /* Which member its flowfiles wait for, and why. Or empty. */
};

enum flowring_status flowring_queue_status_get(struct flowring_queue *queue,
                                               struct flowring_queue_status *status);

#define FLOWRING_METADATA_SIZE 512

/*
 * Publishes a short text about this member, such as where the host's own ports are, in place of the last one.
 * The others see it in their members' status after a heartbeat, unless the nodes are hosted. It is not
 * stored, so set it at each start. It answers FLOWRING_TOO_LARGE unless the text and its NUL fit in
 * FLOWRING_METADATA_SIZE.
 */
enum flowring_status flowring_set_metadata(struct flowring_node *node, const char *text,
                                           struct flowring_error *error);

struct flowring_member_status {
    size_t size;
    char id[FLOWRING_NAME_BYTES_MAX + 1];
    bool send_only;
    bool reachable; /* This node has a working link to it, or is it. Send-only peers are never dialled. */
    bool primary;
    bool coordinator;
    enum flowring_node_state state;
    char address[64]; /* Of its load-balance port. */

    /* From its last heartbeat. A hosted node knows these only of itself. */
    char version[32];
    uint64_t held_count; /* Queued and outbound, in all queues. If it is down, this is what is stranded. */
    uint64_t held_bytes;
    uint64_t heartbeat_age_ms; /* UINT64_MAX if this coordinator has never heard it. */
    char note[256];            /* Why it is disconnected, what its offload waits for, or empty. */

    /* Since it started. Two readings give a rate, and a smaller uptime shows a restart. */
    uint64_t uptime_ms; /* When it counted these, by its own clock. */
    uint64_t put_count;
    uint64_t put_bytes;
    uint64_t acked_count;
    uint64_t acked_bytes;
    uint64_t
        queue_count; /* That it has open. Of very many, flowring_share_status_at() gives only the first. */

    char metadata[FLOWRING_METADATA_SIZE]; /* What its host gave flowring_set_metadata(), or empty. */

    bool held_is_known; /* Otherwise no running member saw it end, and the count is an earlier one. */
    uint64_t feature_level;
    struct flowring_id store_id;         /* Zero while the coordinator is of release 0.1.0. */
    uint64_t store_progress;             /* It grows while that store works. */
    char trouble[FLOWRING_TROUBLE_SIZE]; /* What keeps it, or its sources, from working. Or empty. */
    enum flowring_copy_state copy_state;
    char buddy[FLOWRING_NAME_BYTES_MAX +
               1];       /* That keeps its copy, is being filled or takes over. Or empty. */
    char copy_note[256]; /* Why its copy is missing, or where that is moving. Or empty. */
    char zone[FLOWRING_NAME_BYTES_MAX + 1];

    bool in_touch;           /* It still answers. Its state follows only after heartbeat-misses. */
    uint64_t received_count; /* Flowfiles that have arrived for its consumers since it started. */
    uint64_t in_doubt_count; /* That the others have sent it, and it has not acknowledged. */
    uint64_t awaiting_count; /* That they hold for it, and have yet to send. */
    char secret_id[FLOWRING_SECRET_ID_SIZE]; /* Of the newest secret that it holds. Empty if it does not say.
                                              */
};

/* Returns false past the last member. */
bool flowring_member_status_at(struct flowring_node *node, size_t index,
                               struct flowring_member_status *status);

#define FLOWRING_STRATEGY_SIZE 288

/* A member's share of a queue. This node's is as of now, and another's as of its last heartbeat. */
struct flowring_share_status {
    size_t size;
    char queue[FLOWRING_NAME_BYTES_MAX + 1];
    char strategy[FLOWRING_STRATEGY_SIZE]; /* As the setting spells it. */
    uint64_t queued_count;                 /* These four are as in struct flowring_queue_status. */
    uint64_t queued_bytes;
    uint64_t outbound_count;
    uint64_t outbound_bytes;
    uint64_t max_count; /* UINT64_MAX for no limit. */
    uint64_t max_bytes;
    double fullness; /* Of the queued or the outbound, against the nearer limit. From 1 on, it pushes back. */
    uint64_t in_doubt_count; /* As in struct flowring_queue_status. */
    uint64_t oldest_age_s; /* Since its oldest flowfile came to this share, to within a second or a tenth. */
    uint64_t
        stalled_s; /* For how long its consumers have finished nothing, once that is past stall-timeout. */
};

/* Returns false past that member's last queue. A hosted node knows only its own. */
bool flowring_share_status_at(struct flowring_node *node, const char *member_id, size_t index,
                              struct flowring_share_status *status);

/* A link that a member has dialled. This node's are as of now, and another's as of its last heartbeat. */
struct flowring_link_status {
    size_t size;
    char peer[FLOWRING_NAME_BYTES_MAX + 1];
    char link[8]; /* What it runs on: "tcp", "shm" or "rdma". Empty if it was refused. */
    bool encrypted;
    bool carries_copy;                   /* It leads to the member's buddy, and carries its journal. */
    char refusal[FLOWRING_TROUBLE_SIZE]; /* Why the two cannot link, and the remedy. Or empty. */
};

/* Of those that work or were refused. Returns false past the last. A hosted node knows only its own. */
bool flowring_link_status_at(struct flowring_node *node, const char *member_id, size_t index,
                             struct flowring_link_status *status);

struct flowring_counter {
    size_t size;
    const char *name; /* Static, like `help`. */
    const char *help;
    uint64_t value; /* Since the node was opened. */
};

/* Returns false past the last counter. */
bool flowring_counter_at(struct flowring_node *node, size_t index, struct flowring_counter *counter);

enum flowring_event_kind {
    FLOWRING_EVENT_ROLES = 0,    /* A role changed hands. */
    FLOWRING_EVENT_MEMBERS = 1,  /* A member joined, left, was reached or was lost. */
    FLOWRING_EVENT_BULLETIN = 2, /* Something that an operator should know was survived. */
    FLOWRING_EVENT_FAILED = 3,   /* The node has stopped: see flowring_node_status_get(). */
    FLOWRING_EVENT_STATE = 4,    /* This node's state has changed. */
    FLOWRING_EVENT_FLOW = 5,     /* There is a new flow. */
    FLOWRING_EVENT_COPIES = 6,   /* Its second copy is whole, or has a new report, or a takeover has ended. */
};

enum flowring_severity {
    FLOWRING_SEVERITY_INFO = 0,    /* A change in the normal course of things, or the end of a fault. */
    FLOWRING_SEVERITY_WARNING = 1, /* A fault that loses nothing. */
    FLOWRING_SEVERITY_ERROR = 2,   /* Data is lost, or the node cannot go on without help. */
};

struct flowring_event {
    size_t size;
    enum flowring_event_kind kind; /* Pass over kinds that you do not know. */
    char message[512];
    enum flowring_severity severity;
};

/* Takes the oldest event, or answers FLOWRING_AGAIN. A node keeps its last 128, and gives each out once. */
enum flowring_status flowring_event_next(struct flowring_node *node, struct flowring_event *event,
                                         int timeout_ms);

/* Like flowring_session_fd(), for flowring_event_next(). The node owns it. */
int flowring_event_fd(struct flowring_node *node);

struct flowring_bulletin {
    size_t size;
    char node_id[FLOWRING_NAME_BYTES_MAX + 1];
    uint64_t time_ms; /* Since 1970, by that node's clock. */
    char message[512];
};

/* The cluster's latest bulletins, oldest first. Returns false past the last. */
bool flowring_bulletin_at(struct flowring_node *node, size_t index, struct flowring_bulletin *bulletin);

/* Posts one of the host's own, as an event here and to the cluster. */
void flowring_bulletin_post(struct flowring_node *node, const char *message); /* As a warning. */
void flowring_bulletin_post_as(struct flowring_node *node, enum flowring_severity severity,
                               const char *message);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
