/*
 * What an owner and its buddy say to each other. docs/reference/formats.md lists the fields.
 *
 *     owner                         buddy
 *                          <---     STATE     where its mirror ends
 *     chunks               --->               to fill it, or to go on from there
 *                          <---     ACK       or FAILURE, after which the link ends
 *     RANGE                --->               for a batch that is damaged on the owner's disk
 *                          <---     BYTES
 *
 * An owner that wants the mirror back answers the STATE with FETCH, and then the chunks go the other way.
 */
#pragma once

#include "transport/journal/mirror.h"
#include "transport/link/link.h"

/* The values, and the order of the fields, are on the wire. Those below these are the kinds of chunk. */
enum mirror_message_kind {
    MIRROR_STATE = 16,
    MIRROR_ACK = 17,
    MIRROR_FAILURE = 18,
    MIRROR_FETCH = 19,
    MIRROR_RANGE = 20,
    MIRROR_BYTES = 21,
};

/* clang-format off */
struct mirror_message {
    uint64_t kind;
    union {
        uint64_t fields[6];
        struct { uint64_t condition, id_high, id_low, segment_number, offset, digest; } state;
        struct { uint64_t lsn, head_bytes, background_bytes, is_whole, is_tight; } ack;
        struct { uint64_t code; } failure;
        struct { uint64_t first_number; } fetch;
        struct { uint64_t segment_number, offset, size; } range; /* And of its bytes, which may be NULL. */
    };
    struct buffer *bytes; /* Borrowed. */
};
/* clang-format on */

#define MIRROR_SEND(link, ...) mirror_message_send(link, &(struct mirror_message){__VA_ARGS__})

void mirror_message_send(struct link *link, const struct mirror_message *message);

/* Lends the next until the next call. */
bool mirror_message_read(struct link *link, struct mirror_message *message);

void mirror_message_refuse(struct link *link, const struct mirror_message *message);

/* The first releases the chunk's bytes. The second retains them, and fails for a message of another kind. */
void chunk_send(struct link *link, struct chunk chunk);
bool chunk_of_message(const struct mirror_message *message, struct chunk *chunk);

static inline struct chunk chunk_to_begin(struct flowring_id directory_id, uint64_t segment_bytes) {
    return (struct chunk){CHUNK_BEGIN, .begin = {directory_id.high, directory_id.low, segment_bytes}};
}

void mirror_state_send(struct link *link, const struct mirror_state *state);
struct mirror_state mirror_state_of(const struct mirror_message *message);
