/* What the files behind source.h share. */
#pragma once

#include "node/library/source/source.h"

struct prepared_commit {
    struct list entry;
    uint64_t transaction;
    uint64_t number;
    uint64_t ticket;
    uint64_t lsn; /* When it was released. */

    /* It sets no value, and is here only because a session's commits complete in order. */
    bool is_follower;
    bool is_stale; /* The ledger stays stale after this commit. */
    bool is_set;
    size_t size;
    uint8_t value[];
};

static inline struct prepared_commit *first_commit(const struct list *commits) {
    return LIST_FIRST(commits, struct prepared_commit, entry);
}

static inline bool source_is_loaded(const struct source *source) {
    return source->loaded_term == source->sources->term && source->ledger.serial >= source->serial_min;
}

static inline struct retired_stores sources_retired(const struct sources *sources) {
    return (struct retired_stores){sources->cluster.retired, sources->cluster.retired_count};
}

static inline uint64_t source_receipt(const struct source *source) {
    return ledger_receipt(&source->ledger, source->sources->store->journal.store_id);
}

/* Lists a transaction that the store has prepared. `value` is NULL if there is none to write. */
struct prepared_commit *source_add_commit(struct source *source, uint64_t transaction, uint64_t number,
                                          const struct flowring_slice *value);

/* Releases the commits up to `receipt`, adding `marks` to their flowfiles. */
void source_release(struct source *source, uint64_t receipt, uint32_t marks);
void source_drop_undecided(struct source *source);

/* remember.c: what is given is borrowed until the store's state changes. */
struct flowring_slice remembered_bytes(const struct source *source);
struct ledger remembered_ledger(const struct source *source);
uint64_t remembered_receipt(const struct source *source);
void remember_ledger(struct source *source, struct flowring_slice bytes, uint64_t serial);
void remember_receipt(struct source *source, uint64_t receipt);

/* query.c */
void query_open(struct source *source, uint64_t now_ns);
void query_close(struct source *source);
bool query_is_open(const struct source *source);
bool query_is_answered(const struct source *source);
void query_step(struct source *source);

/* Closes it, and gives what to write. */
struct ledger query_conclude(struct source *source);
