/*
 * The promise, as checks. Hosts tell the audit what they put and took, and what they learned of each commit.
 * It knows nothing of how flowfiles travel.
 */
#pragma once

#include "tests/sim/story/plan.h"

enum { KEY_COUNT = 5 };

#define NO_LINE UINT64_MAX

enum outcome {
    OPEN,
    UNKNOWN, /* It has begun, so all of it may happen, or none. */
    DONE,
    UNDONE,
};

struct commit {
    struct list entry;
    enum outcome outcome;
    uint64_t number; /* Among its worker's. */
    uint64_t ticket;
    bool has_work;  /* Something was put or taken in it. */
    bool is_doomed; /* Its node had been taken over. */
    bool has_shown; /* One of its puts was taken. */
};

/* A flowfile that was put. */
struct item {
    uint64_t serial;
    size_t queue;
    char key;
    size_t size;
    const struct item *origin; /* That it was transferred from, or NULL. */
    bool may_be_dropped;
    uint64_t line; /* Of the input that primaries read. */

    struct commit *commit;
    uint64_t *taken_serials; /* Its producer's, by queue and key: the latest that was taken. */
    uint64_t put_ns;
    struct flowring_id id;
    struct sighting *sightings; /* The latest first. */
};

void audit_put(struct item *item);
uint64_t audit_next_serial(void);

/* The content that an item has from `offset` on. Some items' shrinks under lz4, and others' does not. */
struct flowring_slice item_content(const struct item *item, size_t offset);

const struct item *audit_take(const struct flowring_flowfile *flowfile, size_t queue, struct commit *commit);
void audit_drop(const struct flowring_flowfile *flowfile, size_t queue);
void audit_content(const struct item *item, size_t offset, struct flowring_slice piece);
void audit_limits(size_t queue, const struct flowring_queue_status *status);
void audit_flow(uint64_t version, const struct flow_text *flow);

/* ---- What the promise does not cover. Each lasts for the rest of the run. ---- */

/* From now on there may be possible duplicates, which otherwise count as a failure themselves. */
void excuse_marked_duplicates(void);

/* A store is gone, with what it held of the flowfiles that were put until then. */
void excuse_loss(uint64_t until_ns);

/* A store has gone back in time, so it may also offer those again. */
void excuse_loss_and_repeats(uint64_t until_ns);

/* The same, but the roster knows it, so repeats are marked unless the roster is lost too. */
void excuse_old_copy(uint64_t until_ns);

/* The provider has lost data. That repeats nothing unmarked, unless a store that knew it is lost too. */
void excuse_lost_state(void);
bool state_was_lost(void);

/* Nobody may know that the position has gone back. */
void excuse_lines_read_again(void);

void excuse_disorder(void);

/* Once everything has drained. */
void audit_finish(uint64_t line_count);
