/* Disconnecting and offloading members, and changing the flow. */
#ifndef FLOWRING_CLUSTER_H
#define FLOWRING_CLUSTER_H

#include <flowring/session.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/*
 * Any member can ask an action or a flow change of the coordinator; a node that is alone or hosted has none.
 * They answer FLOWRING_INVALID if it refuses, and FLOWRING_AGAIN if it has not answered in time, when the
 * change may still happen. `outcome` gets a sentence whatever the result, and may be NULL.
 */

enum flowring_action {
    FLOWRING_ACTION_DISCONNECT = 0, /* Until told to connect, across restarts. Interrupts an offload. */
    FLOWRING_ACTION_CONNECT = 1,
    FLOWRING_ACTION_OFFLOAD = 2, /* Starts it, or a dead member's takeover. Watch its state for the end. */
    FLOWRING_ACTION_REMOVE = 3,  /* Only one that is offloaded. */
    /*
     * Any that is not connected. One with a whole copy goes once that is taken over. Any other is stranded.
     */
    FLOWRING_ACTION_FORCE_REMOVE = 4,
    FLOWRING_ACTION_FORCE_OFFLOAD = 5, /* Even if no other node could take what it holds. */
};

/* Returns once the coordinator has made the change. */
enum flowring_status flowring_member_act(struct flowring_node *node, const char *id,
                                         enum flowring_action action, int timeout_ms,
                                         struct flowring_error *outcome);

/*
 * Takes this node out of its cluster, for a host that has finished: it offloads what the open queues hold,
 * and is then removed, so that nothing waits for it. End every session's work first, and close the node
 * after. FLOWRING_AGAIN comes with what it waits for. Call it again then, since an offload that has begun
 * goes on, even across a restart. However short the timeout, the coordinator gets 0.2 s to answer. A node
 * that is alone has nothing to leave, and a hosted one is refused.
 */
enum flowring_status flowring_leave(struct flowring_node *node, int timeout_ms, struct flowring_error *error);

#define FLOWRING_FLOW_BYTES_MAX (1024 * 1024)
#define FLOWRING_ANY_VERSION UINT64_MAX

/* To the library a flow is bytes. It needs to know only which queues they name. */
struct flowring_flow_change {
    size_t size; /* sizeof(struct flowring_flow_change) */
    struct flowring_slice flow;
    const char *const *queues; /* Ends with NULL. The change is refused while any other holds flowfiles. */
    bool force; /* Go on without the members that are disconnected. They get it as they rejoin. */
    uint64_t replaces_version; /* 0 to seed a cluster that has no flow, or FLOWRING_ANY_VERSION. */
};

/* Has every connected member store the flow, and then makes it the cluster's. */
enum flowring_status flowring_flow_apply(struct flowring_node *node,
                                         const struct flowring_flow_change *change, int timeout_ms,
                                         struct flowring_error *outcome);

/*
 * Gives the cluster's flow as this node last had it, followed by a NUL, for flowring_free(). Answers
 * FLOWRING_AGAIN while it has none.
 */
enum flowring_status flowring_flow_get(struct flowring_node *node, char **flow, size_t *size,
                                       uint64_t *version);

/*
 * Marks all that is queued here under that name, and waits for the disk. It is for a consumer that cannot
 * undo what it did before a crash. Call it before opening the queue, which is what lets an offload begin.
 */
enum flowring_status flowring_mark_possible_duplicates(struct flowring_node *node, const char *queue_name,
                                                       uint64_t *count, struct flowring_error *error);

/*
 * The same for only what a consumer may have acted on. Before it acts, it asks for the reach of what it has
 * taken, and commits that as state in another session. The reach counts the queue's flowfiles from the oldest
 * up to the last that the session holds. After a crash, the second call marks at least so many of the oldest.
 */
uint64_t flowring_take_reach(struct flowring_session *session, struct flowring_queue *queue);
enum flowring_status flowring_mark_oldest(struct flowring_node *node, const char *queue_name, uint64_t reach,
                                          uint64_t *count, struct flowring_error *error);

/*
 * Marks every flowfile of the session's open commit as a possible duplicate, whether it is put before or
 * after this call. It is for a source that may have read the input before. A commit or a rollback ends it.
 */
void flowring_mark_commit(struct flowring_session *session);

/*
 * Says that the position which the session has just set is short of the end of its source's input. After a
 * loss has taken a position back, what is put along with it is marked as a possible duplicate, up to and
 * including the first commit that does not say this.
 */
void flowring_state_lags(struct flowring_session *session, enum flowring_state_scope scope, const char *key);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
