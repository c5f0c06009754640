/*
 * Decides where flowfiles go, in two steps.
 *
 * A session sorts flowfiles into batches by its queue's route, without the lock, and commits them to the
 * waiting shelves of lanes. A lane is one link to one node; this node has lanes too. Then the I/O thread
 * moves each lane's parcels on as the destination gives credit. Until then they are free to go elsewhere.
 */
#pragma once

#include "balancer/deal.h"
#include "balancer/sorter.h"
#include "transport/stream/network.h"

enum { MEMBER_COUNT_MAX = 1024 };

struct member {
    char id[NAME_SIZE];
    struct address address;
    bool send_only;
    enum flowring_node_state state;
    struct flowring_copy_plan plan;
};

static inline bool state_is_leaving(enum flowring_node_state state) {
    return state == FLOWRING_OFFLOADING || state == FLOWRING_OFFLOADED || state == FLOWRING_REMOVED;
}

struct peer {
    struct member member;
    bool is_self;
    struct outbound *links[LINK_COUNT_MAX];
    bool is_settled; /* While this node offloads: the peer holds nothing more that is assigned to it. */
};

struct lane {
    struct peer *peer;
    uint32_t link_index;
    struct shelf *waiting;
    bool eligible;          /* The route leads here. */
    uint64_t lead;          /* Flowfiles that runs have dealt it beyond the least served lane. */
    uint64_t overtaking_ns; /* From when parcels may pass one that is too large for it, or 0. */
};

/* NULL unless it is the waiting shelf of one. */
static inline struct lane *shelf_lane(const struct shelf *shelf) {
    return shelf->key.kind == SHELF_WAITING ? shelf->user : NULL;
}

enum compression { COMPRESS_AUTO, COMPRESS_LZ4, COMPRESS_NONE };
enum when_down { WHEN_DOWN_WAIT, WHEN_DOWN_REROUTE };

struct queue_config {
    struct rule rule;
    enum compression compression;
    struct tally limit;
    enum when_down when_down;
    uint64_t in_doubt_timeout_ns;
    uint64_t stall_timeout_ns;
    bool abstains;
};

/* Where commits have left round robin. See spread.c. */
struct rotation {
    size_t turn; /* A lane's index. */
    uint64_t load_count;
    uint64_t dealt_ns;
    struct tally last_commit;
};

struct queue {
    struct list entry;
    struct balancer *balancer;
    struct store_queue *stored;
    struct queue_config config;

    struct lane *lanes; /* Every node's first link, then every node's second, and so on. */
    size_t lane_count;
    size_t node_count;
    bool leaves_machine; /* By some lane. */
    struct shelf *unrouted;
    struct route *route; /* NULL until it is next needed. */

    struct tally aside; /* Too large for its destination, as of the last turn. It holds nothing else back. */

    uint64_t reruled_ns;   /* When it last went from one rule to another, or 0. */
    uint64_t laid_ns;      /* Since when it has had its lanes. */
    bool has_told_mistake; /* One that still stands. */
    bool was_unsafe;       /* Its next flowfile, as of the last turn. */

    struct rotation rotation;
    size_t adopt_turn;
    uint64_t behind_since_ns; /* NEVER while its links keep up. */
    uint64_t compress_until_ns;
};

struct balancer_config {
    uint32_t links_per_peer;
    uint64_t min_nodes;
    enum flowring_node_state state; /* Until the members are known. */
};

struct balancer {
    struct store *store;
    struct network *network;
    struct balancer_config config;
    struct peer *peers; /* Every member, by id. NULL until they are known. */
    size_t peer_count;
    uint64_t members_heard_ns;      /* When a coordinator last listed them. NEVER if the host does that. */
    enum flowring_node_state state; /* This node's. */
    struct list queues;
    struct sorter sorter;
    uint64_t under_way_bytes; /* Assigned to working links, in all queues, as of the last turn. */
    size_t open_output_count; /* Sessions that have been admitted to a queue, and may yet commit to it. */

    uint64_t review_ns; /* When to look next for what can be forgotten. */

    bool has_quorum;          /* Once reached it holds, so that losing a node does not stop the others. */
    uint64_t quorum_of_peers; /* The largest that a running member has reached. */
};

void balancer_init(struct balancer *balancer, struct network *network, const struct balancer_config *config);
void balancer_fini(struct balancer *balancer);
void balancer_step(struct balancer *balancer);

/* Whether min-nodes is what holds puts back. */
static inline bool balancer_lacks_quorum(const struct balancer *balancer) {
    return !balancer->has_quorum && balancer->config.min_nodes > 1 && !list_is_empty(&balancer->queues);
}

/* The ids must differ, and this node must be among them. */
void balancer_set_members(struct balancer *balancer, const struct member *members, size_t count);
struct peer *balancer_find_peer(const struct balancer *balancer, const char *id);
bool peer_is_reachable(const struct peer *peer);

/* Whether this node holds nothing, and no peer is in doubt about it. If not, says what is left. */
bool balancer_is_offloaded(const struct balancer *balancer, struct flowring_error *what_is_left);

/* `queue` is the caller's memory, until queue_fini(). A stream number must be had for `stored`. */
void queue_init(struct queue *queue, struct balancer *balancer, struct store_queue *stored);
void queue_configure(struct queue *queue, const struct queue_config *config);
void queue_fini(struct queue *queue);

/*
 * Like queue_fini(), on a node that goes on: peers hear that it takes no more. It may be repeated. The memory
 * must last as long as the store, which leaves `stored` closed and empty when it forgets the queue.
 */
void queue_close(struct queue *queue);

/* Borrows the route as things now stand. NULL if the node has stopped. */
struct route *queue_route(struct queue *queue);

/* A commit's deal goes on from the last, even by another route. It must have a share for each target. */
void queue_begin_deal(struct queue *queue, const struct route *route, struct deal *deal, uint64_t now_ns);
void queue_end_deal(struct queue *queue, const struct route *route, struct deal *deal, struct tally put,
                    uint64_t now_ns);

/*
 * Whether a commit may start putting. One that also takes from the queue is not held to its limit,
 * because it may be the only one that can make room.
 */
bool queue_admits(struct queue *queue, bool also_takes);

/* Whether its links are working off a backlog, so that more puts now would only grow cold in memory. */
bool queue_is_ahead(const struct queue *queue);

bool queue_wants_compression(const struct queue *queue);

/* For how long its consumers here have finished nothing, once that is too long. Otherwise 0. */
uint64_t queue_stalled_ns(const struct queue *queue);

/* Whether its flowfiles wait for a member, and if so for which and why. */
bool queue_describe_wait(const struct queue *queue, struct flowring_error *text);

/*
 * Whether a member has for long left a queue unopened that it is needed for, or opened it with another rule.
 */
bool balancer_describe_mistake(const struct balancer *balancer, struct flowring_error *text);

uint64_t queue_in_doubt_count(const struct queue *queue);
uint64_t queue_opening_count(const struct queue *queue);
