/*
 * Looking into any member's share of a queue, and dropping or moving what is there. The calls reach another
 * member through the coordinator, so a hosted node can ask only itself. A NULL `member_id` is this node.
 *
 * A timeout is for each answer of the member, which works for a second at a time, so allow several.
 * FLOWRING_FOREVER is a minute. They answer FLOWRING_AGAIN if it is out of reach, and a change may then have
 * been made in part, or yet be made by a member that was frozen.
 */
#ifndef FLOWRING_QUEUES_H
#define FLOWRING_QUEUES_H

#include <flowring/flowfile.h>
#include <flowring/node.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum flowring_stage {
    FLOWRING_STAGE_QUEUED = 0,
    FLOWRING_STAGE_TAKEN = 1,    /* A consumer holds it. */
    FLOWRING_STAGE_OUTBOUND = 2, /* It waits to go to a node. */
    FLOWRING_STAGE_SENT = 3,     /* That node has not acknowledged it, and may have it too. */
};

/* Returns static text, such as "queued". */
const char *flowring_stage_name(enum flowring_stage stage);

/* Only the library makes one, so later releases may add fields. */
struct flowring_sighting {
    const struct flowring_flowfile *flowfile; /* With its attributes and its size, but no content. */
    enum flowring_stage stage;
    char destination[FLOWRING_NAME_BYTES_MAX + 1]; /* Empty unless it is bound for one node. */
    uint64_t age_ms; /* Since it came to this member's share, to within a second or a tenth. */
};

struct flowring_browser;

/*
 * Begins a walk over a share, oldest first, which takes nothing and marks nothing. It sees only the flowfile
 * with that attribute `uuid`, unless that is NULL. The browser is the caller's, to destroy before the node is
 * closed. It belongs to one thread at a time.
 */
enum flowring_status flowring_browse(struct flowring_node *node, const char *member_id,
                                     const char *queue_name, const char *uuid,
                                     struct flowring_browser **browser, struct flowring_error *error);
void flowring_browser_destroy(struct flowring_browser *browser); /* NULL is allowed. */

/* Answers FLOWRING_END after the last. The sighting lasts until the next such call. */
enum flowring_status flowring_browser_next(struct flowring_browser *browser,
                                           const struct flowring_sighting **sighting, int timeout_ms,
                                           struct flowring_error *error);

/*
 * Gives the next piece of the content of the last sighting, and then FLOWRING_END. A piece lasts until the
 * next read. It answers FLOWRING_INVALID if the flowfile has moved on.
 */
enum flowring_status flowring_browser_read(struct flowring_browser *browser, struct flowring_slice *piece,
                                           int timeout_ms, struct flowring_error *error);

/* It counts what was done, whatever the call answers. */
struct flowring_queue_change {
    size_t size;
    uint64_t done_count;
    uint64_t taken_count;    /* Left, since a consumer holds them. */
    uint64_t outbound_count; /* Left, since they are on their way to a node. */
    uint64_t blocked_count;  /* Left by a move, since the other queue takes no more. */
};

#define FLOWRING_DROP_COUNT_MAX 1024

/*
 * Destroys the flowfiles with these values of the attribute `uuid`, and waits for the disk. One that travels
 * in a batch with others can be dropped only once it has arrived.
 */
enum flowring_status flowring_queue_drop(struct flowring_node *node, const char *member_id,
                                         const char *queue_name, const char *const *uuids, size_t uuid_count,
                                         struct flowring_queue_change *change, int timeout_ms,
                                         struct flowring_error *error);

/* Likewise all that the share holds now, without reading it. What was already sent is left. */
enum flowring_status flowring_queue_purge(struct flowring_node *node, const char *member_id,
                                          const char *queue_name, struct flowring_queue_change *change,
                                          int timeout_ms, struct flowring_error *error);

/* Transfers what is queued there now to another queue, which must be open there, as flowring_transfer() does.
 */
enum flowring_status flowring_queue_move(struct flowring_node *node, const char *member_id, const char *from,
                                         const char *to, const struct flowring_attribute *changes,
                                         size_t change_count, struct flowring_queue_change *change,
                                         int timeout_ms, struct flowring_error *error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
