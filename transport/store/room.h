/* Whether more may be stored. As a disk fills, what only adds to it stops first, so that it can drain. */
#pragma once

#include "transport/store/store.h"

/* In the order in which they stop. The segments are those that could be had beyond the spare. */
enum room_purpose {
    ROOM_FOR_SOURCE,   /* 3 segments: a commit that only puts may begin. */
    ROOM_FOR_PUT,      /* 1 segment: such a commit may go on. */
    ROOM_FOR_CREDIT,   /* Likewise, but a disk that is merely behind does not matter. */
    ROOM_FOR_DELIVERY, /* 1 segment: a batch that had credit, or small batches merged. */
    ROOM_FOR_CONSUMER, /* The spare: what a commit makes of flowfiles that it takes. */
    ROOM_FOR_COPY,     /* Half of the last segment: a batch that replaces another. */
    ROOM_FOR_COMMIT,   /* Likewise, but a disk that is merely behind does not matter. */
};

/* `bytes` is the size of the next batch, or 0 if there is none yet. An oversized one must first have its room
 * allocated, which this asks for.
 */
bool store_has_room(struct store *store, enum room_purpose purpose, size_t bytes);

/* Whether so many bytes need room allocated before their commit. It needs no lock. */
static inline bool store_is_oversized(const struct store *store, size_t bytes) {
    return journal_is_oversized(&store->journal, bytes);
}

/* Whether sources are stopped for lack of space. */
bool store_disk_is_full(const struct store *store);

/* Whether the disk is about to hold producers up. */
bool store_disk_is_behind(const struct store *store);

/* Roughly how many more bytes of batches it can hold. */
uint64_t store_room_bytes(const struct store *store);

/* Has the disk measured again soon, since nothing tells us when another program frees space. */
static inline void store_watch_room(struct store *store) {
    journal_watch_room(&store->journal);
}

/* ---- When waiting cannot help ---- */

/* What a transaction waits to add to the disk. */
struct demand {
    uint64_t transaction;   /* 0 if the store has none of it yet. */
    uint64_t claimed_bytes; /* Of the parcels that only its commit would free. */
    uint64_t bytes;
};

/*
 * FLOWRING_OK while waiting makes sense. Otherwise the transaction is to be aborted: FLOWRING_TOO_LARGE if it
 * alone fills the disk, and FLOWRING_SYSTEM if it keeps the disk full together with something else.
 */
enum flowring_status store_judge(const struct store *store, const struct demand *demand);
uint64_t store_transaction_bytes(const struct store *store, uint64_t number);

/* No larger parcel would fit even if the store were empty. A note lowers it until the disk has grown. */
uint64_t store_parcel_bytes_max(const struct store *store);
void store_note_too_large(struct store *store, uint64_t bytes);
