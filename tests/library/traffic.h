/*
 * Flowfiles to send, and an audit of what arrives. A numbered flowfile's content follows from its number
 * and its size, so every byte is checked wherever it turns up.
 */
#pragma once

#include "tests/library/fixture.h"

/* ---- A few flowfiles, by their text ---- */

bool slice_is(struct flowring_slice slice, const char *text);
void put_text(struct flowring_session *session, struct flowring_queue *queue, const char *text);
void commit(struct flowring_session *session);

/* Puts each word into the node's queue, and commits. */
void commit_words(struct node *node, const char *words);

/* Takes exactly one, and leaves it uncommitted. */
const struct flowring_flowfile *take_one(struct flowring_session *session, struct flowring_queue *queue);

/* Consumes all that is queued, and compares it with `words`. A `?` after a word means possibly seen. */
void assert_queue_holds(struct node *node, struct flowring_queue *queue, const char *words);

/* Its value, or "(unset)". */
const char *attribute_text(const struct flowring_flowfile *flowfile, const char *name);

/* The committed value, or "(unset)". */
const char *state_text(struct flowring_session *session, enum flowring_state_scope scope, const char *key);
uint32_t state_number(struct flowring_session *session, enum flowring_state_scope scope, const char *key);
void state_set_number(struct flowring_session *session, enum flowring_state_scope scope, const char *key,
                      uint32_t number);

/* ---- Many flowfiles, by their number ---- */

/* The attribute "key" of a numbered flowfile is its number modulo this. */
enum { KEYS = 300 };

struct load {
    uint32_t first;
    uint32_t count;
    size_t content_bytes;         /* At least 8, which is the default. */
    uint32_t per_commit;          /* By default 100. */
    struct flowring_queue *queue; /* By default the node's. */
};

/* Streams content that is larger than one piece. Returns the answer to the first call. */
enum flowring_status put_number(struct flowring_session *session, struct flowring_queue *queue,
                                uint32_t number, size_t content_bytes, int timeout_ms);

/* Puts and commits the load, waiting for room as need be. */
void produce(struct node *node, struct load load);

/* Commits the load for as long as there is room at once. Returns how many flowfiles that was. */
uint32_t produce_until_full(struct node *node, struct load load);

/* Transfers so many that are queued or will be, and commits after each take. `change` may be NULL. */
void transfer_count(struct node *node, struct flowring_queue *from, struct flowring_queue *to, uint32_t count,
                    const struct flowring_attribute *change);

/* A source on the primary reads its position from cluster state, then puts the next numbers with it. */
uint32_t source_resume(struct node *node);
void source_stage(struct node *node, uint32_t first, uint32_t count);

/* Resumes, stages so many numbers and commits. */
void source_advance(struct node *node, uint32_t count);

/* Reads and checks the whole content. */
uint32_t read_number(struct flowring_session *session, const struct flowring_flowfile *flowfile);

/* What the test's consumers have committed of one number. */
struct arrival {
    uint32_t times;
    uint32_t unmarked_times; /* Without FLOWRING_POSSIBLE_DUPLICATE. */

    /* Of the latest time: */
    uint32_t marks;
    uint32_t order;
    const struct node *node;
    struct flowring_id id;
};

const struct arrival *arrival_of(uint32_t number);
uint32_t arrival_count(void);
uint32_t arrival_count_at(const struct node *node);

/* Begins the audit anew. */
void arrivals_forget(void);

/* Consumes at most so many of those that are queued now, in one commit. Returns how many. */
uint32_t consume_some(struct node *node, struct flowring_queue *queue, size_t count_max);

/* Consumes what is queued now, and returns how many that was. */
uint32_t consume(struct node *node, struct flowring_queue *queue);

/* Consumes on every running node, until so many have arrived in all. */
void consume_until(uint32_t count);

/* Consumes on every running node, until none has anything queued or outbound. */
void consume_everything(void);

/* Waits until the node has nothing outbound. */
void await_delivery(const struct node *node);

/* Consumes everything. The numbers below `count`, and no others, must each have come once, unmarked. */
void assert_exactly_once(uint32_t count);

/* Also that each key was on one node, in the order of its numbers. */
void assert_exactly_once_in_key_order(uint32_t count);
