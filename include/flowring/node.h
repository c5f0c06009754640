/* Opening and closing a node and its queues. */
#ifndef FLOWRING_NODE_H
#define FLOWRING_NODE_H

#include <flowring/settings.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct flowring_node;
struct flowring_queue;

/*
 * Recovers the data directory, listens, and starts to join the cluster that `zookeeper` or `cluster-dir`
 * names. Without either the node is alone. Blocks on the disk. The node's threads run with every signal
 * blocked. The node is the caller's, to close.
 */
enum flowring_status flowring_open(const struct flowring_setting *settings, struct flowring_node **node,
                                   struct flowring_error *error);

/*
 * Makes every wait, now and later, return FLOWRING_CLOSED, so that the host's threads can be joined. It takes
 * a lock, so it is not for a signal handler.
 */
void flowring_shutdown(struct flowring_node *node);

/*
 * Stores the commits that can still be stored, gives up the node's roles and frees it. Blocks on the
 * disk. Destroy its sessions and settle its kept flowfiles first, and let no other call on it be under
 * way. NULL is allowed.
 */
void flowring_close(struct flowring_node *node);

/*
 * Opens this node's share of a cluster-wide queue, with whatever the data directory held for it.
 * Every node should give the same settings but for `consume`, and a strategy that differs is reported.
 * Opening it again returns the same handle under the new settings. The handle lasts until the node is closed.
 */
enum flowring_status flowring_queue_open(struct flowring_node *node, const char *name,
                                         const struct flowring_setting *settings,
                                         struct flowring_queue **queue, struct flowring_error *error);

/*
 * Makes it as if this node had not opened the queue: peers stop sending to it, and what it holds waits here,
 * even what is bound for other nodes. A take, or a commit's first put into it, returns FLOWRING_CLOSED, even
 * if it is waiting. What sessions already put, took or kept can still be settled. It does not block. The
 * handle is still the node's, good for flowring_queue_status_get(), and flowring_queue_open() revives it.
 */
void flowring_queue_close(struct flowring_queue *queue);

/*
 * Gives the id of the node that a flowfile with that key would go to now, under `hash`, `node` or
 * `single-node`. It answers FLOWRING_AGAIN while no member is known to consume the queue.
 */
enum flowring_status flowring_key_owner(struct flowring_queue *queue, struct flowring_slice key,
                                        char id[FLOWRING_NAME_BYTES_MAX + 1], struct flowring_error *error);

#define FLOWRING_FAN_OUT_MAX 16

/*
 * Makes a handle for putting into several different queues of one node at once. A put or a transfer to it
 * gives each of them the flowfile, or gives it to none, and waits for room in all. Its status is that of the
 * queue that holds most. It cannot be taken from or closed. It is the caller's, to destroy once no put into
 * it is under way. NULL may be destroyed.
 */
enum flowring_status flowring_fan_out_create(struct flowring_queue *const *queues, size_t count,
                                             struct flowring_queue **fan_out, struct flowring_error *error);
void flowring_fan_out_destroy(struct flowring_queue *fan_out);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
