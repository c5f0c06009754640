/* What the election provider holds under a source's key: the source's value, and a receipt for each store. */
#pragma once

#include "transport/base/codec.h"
#include "transport/base/error.h"

/* Says that the value includes a store's prepared commits up to `commit_number`. */
struct receipt {
    struct flowring_id store_id;
    uint64_t commit_number;
    bool is_in_memory;
    char node_id[NAME_SIZE];
};

/* Borrows from the bytes that it was parsed from. */
struct ledger {
    struct flowring_slice value; /* `data` is NULL if it is not set. */
    struct flowring_slice receipts;

    /* These are stored as a receipt of no store, which 0.1.0 hands on as it is. */
    uint64_t serial;      /* Counts the writes, across any loss of the provider's data. */
    uint64_t restoration; /* The roster's, for which the members were last asked for a later ledger. */
    bool is_stale;        /* A later value may have been lost, and the source has yet to catch up. */
};

/* Stores whose receipts nobody will ask for. */
struct retired_stores {
    const struct flowring_id *ids;
    size_t count;
};

bool is_retired(struct retired_stores retired, struct flowring_id store_id);

/* No bytes at all are an empty ledger. */
enum flowring_status ledger_parse(struct flowring_slice bytes, struct ledger *ledger,
                                  struct flowring_error *error);

/* Walks `receipts`, the latest writer's first. Returns false at their end. */
bool ledger_next_receipt(struct decoder *receipts, struct receipt *receipt);

/* 0 if that store has no receipt. */
uint64_t ledger_receipt(const struct ledger *ledger, struct flowring_id store_id);

/* Whether it includes every commit that `earlier` does, and so can have come of it. */
bool ledger_covers(const struct ledger *ledger, const struct ledger *earlier, struct retired_stores retired);

/* Encodes the ledger with `own`, unless that is NULL, in place of that store's receipt. */
void ledger_encode(struct encoder *out, const struct ledger *ledger, const struct receipt *own,
                   struct retired_stores retired);
