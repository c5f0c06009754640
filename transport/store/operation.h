/*
 * The only ways in which a store changes. A running node journals an operation and then applies it, and
 * recovery applies the same ones with the same code, so the two cannot come to differ.
 */
#pragma once

#include "transport/base/codec.h"

/* No store counts so far. Replay refuses a higher number, after which the count could wrap. */
#define STORE_NUMBER_MAX (UINT64_MAX / 2)

/* The values, and the order of the fields, are on disk. */
enum operation_kind {
    OPERATION_SHELF = 1, /* Texts: the queue and the node. */
    OPERATION_SEQUENCE = 2,
    OPERATION_RENUMBER = 3,
    OPERATION_PLACE = 4,
    OPERATION_PARCEL = 5,
    OPERATION_PIECE = 6, /* Adds a batch to a parcel, or says that one has moved. Text: the queue. */
    OPERATION_CLAIM = 7,
    OPERATION_STATE = 8,   /* Texts: the key and the value. */
    OPERATION_PREPARE = 9, /* Text: the source. */
    OPERATION_COMMIT = 10,
    OPERATION_ABORT = 11,
    OPERATION_SEEN = 12,
    OPERATION_OPENED = 13,
    OPERATION_CLOSED = 14,
    OPERATION_NUMBERS = 15,
    OPERATION_MARK = 16, /* Of a shelf, or from the second format on of one parcel. */
    OPERATION_DISCARD = 17,
    OPERATION_AMENDED_PIECE = 18, /* Not in the first format. Texts: the queue and the amendment. */
    OPERATION_KIND_COUNT,
};

/* clang-format off */
struct operation {
    enum operation_kind kind;
    union {
        uint64_t fields[9];
        struct { uint64_t shelf, kind, tag_high, tag_low, link_index; } shelf;
        struct { uint64_t shelf, last, settled; } sequence;
        struct { uint64_t shelf, stated, suspect_number_max; } renumber;
        struct { uint64_t parcel, shelf, marks; } place;
        struct { uint64_t parcel, transaction, shelf, marks, sequence; } parcel;
        struct { uint64_t parcel, index, segment, offset, size, count, bytes, content_bytes, weight; } piece;
        struct { uint64_t transaction, parcel, first, count; } claim;
        struct { uint64_t transaction, is_set, is_stale; } state;
        struct { uint64_t transaction, commit_number; } prepare;
        struct { uint64_t transaction, marks, received_shelf, sequence; } commit;
        struct { uint64_t transaction; } abort;
        struct { uint64_t parcel, seen_count; } seen;
        struct { uint64_t last_number; } numbers;
        struct { uint64_t shelf, marks; } mark;
        struct { uint64_t parcel; } discard;
    };
    struct flowring_slice texts[2];
    struct buffer *shared; /* If not NULL, the last text is the whole of this, and is not to be copied. */
};
/* clang-format on */

struct store;

/* It stops short of the shared bytes. */
void operation_encode(struct encoder *encoder, const struct operation *operation);

/* Returns false if it makes no sense, or memory ran out. */
bool operation_apply(struct store *store, const struct operation *operation);

/* Journals, unless the store is still being read, and applies. Returns false if the node has stopped. */
bool operation_perform(struct store *store, const struct operation *operation);

/* Applies what the journal held. Returns false if it makes no sense. */
bool operations_replay(void *store, struct flowring_slice operations);
