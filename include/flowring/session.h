/* The unit of work: put, take, set state, commit. */
#ifndef FLOWRING_SESSION_H
#define FLOWRING_SESSION_H

#include <flowring/flowfile.h>
#include <flowring/node.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct flowring_session;

/* The session is the caller's, to destroy before the node is closed. */
enum flowring_status flowring_session_create(struct flowring_node *node, struct flowring_session **session,
                                             struct flowring_error *error);

/* Rolls back what is open. Commits under way still complete. NULL is allowed. */
void flowring_session_destroy(struct flowring_session *session);

/* Explains the last error that a call on this session returned. Valid until the next such call. */
const char *flowring_session_error(const struct flowring_session *session);

/*
 * For a host with its own loop: an eventfd that becomes readable once a call on this session that
 * answered FLOWRING_AGAIN or FLOWRING_FULL is worth repeating. Ask for it before making those calls.
 * Read it to clear it, then repeat them. The session owns it. Returns -1 if none can be made.
 */
int flowring_session_fd(struct flowring_session *session);

/*
 * Ends the session's wait as if its timeout had run out, or its next wait if it is in none: even a call with
 * FLOWRING_FOREVER may then answer FLOWRING_AGAIN or FLOWRING_FULL. So to stop one thread, set a flag that it
 * reads between calls, and then call this. It alone may be called while another thread has the session, which
 * must not be destroyed meanwhile. It does not block.
 */
void flowring_session_interrupt(struct flowring_session *session);

/*
 * Adds a flowfile, which nobody sees before the commit. A full queue answers FLOWRING_FULL only to a
 * commit's first put into it, so keep commits modest; later puts wait only for the disk to keep up.
 *
 * A commit that fills the disk by itself is refused with FLOWRING_TOO_LARGE, by a put or by the commit. One
 * that keeps it full together with something else is refused with FLOWRING_SYSTEM, and may fit later. Either
 * way all its puts are dropped, and every call gives the same answer until flowring_rollback().
 */
enum flowring_status flowring_put(struct flowring_session *session, struct flowring_queue *queue,
                                  const struct flowring_attribute *attributes, size_t attribute_count,
                                  struct flowring_slice content, int timeout_ms);

struct flowring_item {
    const struct flowring_attribute *attributes;
    size_t attribute_count;
    struct flowring_slice content;
};

/*
 * Puts each item in turn, and stops at the first that is not put, with its answer. `*put_count` says how many
 * were. The timeout is for each wait.
 */
enum flowring_status flowring_put_many(struct flowring_session *session, struct flowring_queue *queue,
                                       const struct flowring_item *items, size_t count, size_t *put_count,
                                       int timeout_ms);

/*
 * Roughly how many more bytes the node's disk can hold, or UINT64_MAX in memory mode. It does not block: a
 * call has the disk measured again, for the next. Size commits by it, and retry a refused one when it has
 * grown.
 */
uint64_t flowring_room_bytes(struct flowring_node *node);

/* Gives these attributes to all later puts of the session, stored once per batch. They outlast commits. */
enum flowring_status flowring_set_common_attributes(struct flowring_session *session,
                                                    const struct flowring_attribute *attributes,
                                                    size_t attribute_count);

/*
 * Streams in content of any length in bounded memory: begin, write any number of times, end. Each
 * write takes all of its bytes or none. No other put or commit may come between begin and end.
 */
enum flowring_status flowring_put_begin(struct flowring_session *session, struct flowring_queue *queue,
                                        const struct flowring_attribute *attributes, size_t attribute_count,
                                        int timeout_ms);
enum flowring_status flowring_put_write(struct flowring_session *session, struct flowring_slice content,
                                        int timeout_ms);
enum flowring_status flowring_put_end(struct flowring_session *session);

/*
 * Puts without a copy, for a source that can read straight into its batch. The first call gives room for the
 * content of a flowfile, of up to FLOWRING_WHOLE_BYTES_MAX, and waits as flowring_put() does. The second
 * gives room for the next bytes of a streamed one, in place of a write, and may lower `*size_max`.
 *
 * Fill the room from its start, and say with the third call how much of it counts. Any other put, or a commit
 * or rollback, gives the room up instead, and nothing of it is put. Ask for about as much as you expect,
 * since a batch that has less room left is sent as it is.
 */
enum flowring_status flowring_put_reserve(struct flowring_session *session, struct flowring_queue *queue,
                                          const struct flowring_attribute *attributes, size_t attribute_count,
                                          size_t size_max, void **room, int timeout_ms);
enum flowring_status flowring_put_reserve_more(struct flowring_session *session, size_t *size_max,
                                               void **room, int timeout_ms);
enum flowring_status flowring_put_filled(struct flowring_session *session, size_t size);

/*
 * Gives the disk what was put so far, without committing it. After a large flowfile, this tells whether that
 * one is refused, where the commit could not say which. After FLOWRING_FULL, call it again or go on without.
 */
enum flowring_status flowring_put_flush(struct flowring_session *session, int timeout_ms);

/*
 * Claims the oldest flowfiles of this node's share, at least one and at most `count_max`, for
 * flowring_next() to walk. It answers FLOWRING_AGAIN if there are none. Those of the last take that
 * were not walked go back to the queue.
 */
enum flowring_status flowring_take(struct flowring_session *session, struct flowring_queue *queue,
                                   size_t count_max, int timeout_ms);

/*
 * Returns the next flowfile of the last take, or NULL. The commit acknowledges exactly those that this
 * returned. The struct lasts until the next flowring_next() or flowring_take(). Its content is not
 * copied, and stays in memory until the commit or rollback, so commit every few megabytes. If it is kept,
 * that may end sooner, once most of those that were kept with it are settled.
 */
const struct flowring_flowfile *flowring_next(struct flowring_session *session);

/*
 * After flowring_next(), walks on over the flowfiles that are like that one: they have its marks and its
 * common attributes, no attributes of their own, and ids whose low half counts up from its. It gives only
 * their contents, which are whole and add up to at most `bytes_max`. The struct from flowring_next() then
 * shows the last of them. Returns how many; after 0, go on with flowring_next().
 */
size_t flowring_next_alike(struct flowring_session *session, struct flowring_slice *contents,
                           size_t count_max, size_t bytes_max);

/* Whether flowring_next() would return one. It is for iterators that must say so first. */
bool flowring_has_next(const struct flowring_session *session);

/*
 * Takes and walks in one call, so the commit acknowledges all `*count` that it gives. Their structs last
 * until the next take, and their content as that of flowring_next() does. They can be read, but not kept or
 * transferred.
 */
enum flowring_status flowring_take_many(struct flowring_session *session, struct flowring_queue *queue,
                                        const struct flowring_flowfile **flowfiles, size_t count_max,
                                        size_t *count, int timeout_ms);

/* Gives back the flowfiles of the last take that were not walked, for a consumer that is about to be busy. */
void flowring_take_end(struct flowring_session *session);

/*
 * Puts the flowfile that flowring_next() last returned into a queue, as part of the commit that acknowledges
 * it. It keeps its id, its marks and its attributes, but for `changes`. A change with a NULL `data`
 * removes that attribute. It waits as flowring_put() does, and may be repeated for other queues.
 *
 * The journal refers to the content where it already lies, unless that is so little that a copy costs less.
 * Flowfiles with the same changes share them, like common attributes, within the same limits.
 */
enum flowring_status flowring_transfer(struct flowring_session *session, struct flowring_queue *queue,
                                       const struct flowring_attribute *changes, size_t change_count,
                                       int timeout_ms);

/*
 * Streams out the content of a flowfile that was just taken, or is kept or adopted: each call gives the next
 * piece, starting with `content` itself, then FLOWRING_END. A piece lasts until the next read.
 *
 * FLOWRING_DAMAGED means that the journal has lost the rest. Roll back, and nack it if it is kept: it is
 * then counted as lost, and not offered again.
 */
enum flowring_status flowring_read(struct flowring_session *session, const struct flowring_flowfile *flowfile,
                                   struct flowring_slice *piece, int timeout_ms);

/*
 * Likewise gives the piece that begins at `offset`, in any order and as often as wanted, or FLOWRING_END from
 * `size` on. It does not move flowring_read() on.
 */
enum flowring_status flowring_read_at(struct flowring_session *session,
                                      const struct flowring_flowfile *flowfile, uint64_t offset,
                                      struct flowring_slice *piece, int timeout_ms);

/*
 * Moves the flowfile that flowring_next() last returned out of the session, to be settled alone, in any
 * order and from any thread. `*kept` has its own content and attributes, which last until then. Exactly
 * one of the calls below frees it.
 */
enum flowring_status flowring_keep(struct flowring_session *session, struct flowring_flowfile **kept);

/* Done with it. The ack is stored soon, not at once: after a crash it may come again, possibly seen. */
void flowring_ack(struct flowring_flowfile *kept);

/* Puts it back in its place in the queue, possibly seen. */
void flowring_nack(struct flowring_flowfile *kept);

/* Puts it back as it was, for a consumer that has done nothing with it. */
void flowring_release(struct flowring_flowfile *kept);

/*
 * Settle and free so many kept flowfiles of one node, for about the price of one if they are in the order of
 * their take. Any thread may call them, and they do not block. The array is still the caller's.
 */
void flowring_ack_many(struct flowring_flowfile *const *kept, size_t count);
void flowring_nack_many(struct flowring_flowfile *const *kept, size_t count);

/*
 * A nack after which they are not offered for so long, and later ones go first. A restart, an offload or an
 * operator's change to the queue ends the delay.
 */
void flowring_nack_later(struct flowring_flowfile *const *kept, size_t count, uint32_t delay_ms);

/*
 * Moves a kept flowfile into any session of its node, as if that had taken it: the commit acknowledges it,
 * together with all else, and a rollback gives it back. Either frees it. After an error it is still kept.
 */
enum flowring_status flowring_adopt(struct flowring_session *session, struct flowring_flowfile *kept);

/* Like flowring_transfer(), for a flowfile that the session has adopted since its last commit. */
enum flowring_status flowring_transfer_adopted(struct flowring_session *session,
                                               const struct flowring_flowfile *adopted,
                                               struct flowring_queue *queue,
                                               const struct flowring_attribute *changes, size_t change_count,
                                               int timeout_ms);

#define FLOWRING_STATE_BYTES_MAX (512 * 1024) /* One state value. */

enum flowring_state_scope {
    FLOWRING_LOCAL_STATE = 0,   /* In this node's journal. */
    FLOWRING_CLUSTER_STATE = 1, /* With the election provider, for a source that runs on the primary. */
};

/*
 * Reads committed state, after waiting for the session's own commits. A key never set gives a NULL
 * `data`. The value lasts until the session's next flowring_state_get().
 *
 * Reading cluster state makes this session the key's one writer, or returns FLOWRING_NOT_PRIMARY. A
 * session writes one cluster key at a time. When its commit fails, read again and go on from there.
 */
enum flowring_status flowring_state_get(struct flowring_session *session, enum flowring_state_scope scope,
                                        const char *key, struct flowring_slice *value, int timeout_ms);

/*
 * Reads committed cluster state on any node, and takes nothing over, so its source goes on undisturbed. The
 * value lasts as that of flowring_state_get(). After FLOWRING_AGAIN the provider is still being asked, and
 * the session's next call for that key gets the answer. That holds for its last 1,024 keys.
 */
enum flowring_status flowring_state_peek(struct flowring_session *session, const char *key,
                                         struct flowring_slice *value, int timeout_ms);

/*
 * Whether damage to the journal may have taken a later value of a local key than the one that it has. It
 * stays so until the key is set. Undo nothing on the strength of such a value.
 */
bool flowring_state_is_stale(struct flowring_session *session, const char *key);

/* Sets state as part of the commit. A NULL `data` removes the key. */
enum flowring_status flowring_state_set(struct flowring_session *session, enum flowring_state_scope scope,
                                        const char *key, struct flowring_slice value);

/*
 * Commits, and waits until this and every earlier commit of the session is as safe as the node's
 * durability makes it. After FLOWRING_AGAIN the commit is still under way: call again to go on waiting.
 * After FLOWRING_FULL it has not begun, for lack of disk: call again, or roll back.
 *
 * If any flowfile that the session took, kept or read since its last commit is a possible duplicate, so is
 * everything that this commit puts. One that only transfers leaves each flowfile's marks as they are.
 *
 * FLOWRING_NOT_PRIMARY means that the commit did not happen, and neither did the later ones of the
 * session; every call then returns it until flowring_rollback(). Any other error from the wait leaves
 * the outcome to the next start of the node: all of the commit, or none of it.
 */
enum flowring_status flowring_commit(struct flowring_session *session, int timeout_ms);

/*
 * Starts a commit and leaves the session ready for more. A session's commits complete in order, and
 * small ones that queue up travel together. `ticket` may be NULL. It answers FLOWRING_FULL, and leaves
 * the work open, if for all of the timeout the disk is full or too many commits are under way.
 */
enum flowring_status flowring_commit_async(struct flowring_session *session, uint64_t *ticket,
                                           int timeout_ms);

/*
 * Waits for the commit that `ticket` names, and returns as flowring_commit() does. A
 * session remembers only its latest FLOWRING_NOT_PRIMARY, so it refuses tickets from before an earlier one.
 */
enum flowring_status flowring_await(struct flowring_session *session, uint64_t ticket, int timeout_ms);

/* Drops the puts and state since the last commit, and gives back what was taken, possibly seen. */
void flowring_rollback(struct flowring_session *session);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
