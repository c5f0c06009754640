/* What a mirror is made from: bytes for a place in a segment, and a few orders between them. */
#pragma once

#include "transport/base/array.h"
#include "transport/base/buffer.h"

#define CHUNK_BYTES_MAX MIB /* Unless it is a batch. */

/* The values, and the order of the fields, are on the wire. */
enum chunk_kind {
    CHUNK_BEGIN = 1,      /* Empties the mirror. */
    CHUNK_HEAD = 2,       /* The journal's next bytes. */
    CHUNK_BACKGROUND = 3, /* The next bytes of an older segment. */
    CHUNK_MARK = 4,       /* The head is now whole up to an LSN. */
    CHUNK_FREE = 5,       /* A run of segments is not needed any more. */
    CHUNK_WHOLE = 6,      /* Nothing is missing. */
};

/* clang-format off */
struct chunk {
    enum chunk_kind kind;
    union {
        uint64_t fields[3];
        struct { uint64_t id_high, id_low, segment_bytes; } begin;
        struct { uint64_t segment_number, offset, checksum; } place; /* A batch has its own checksum, and 0. */
        struct { uint64_t lsn; } mark;
        struct { uint64_t first, last; } free;
    };
    struct buffer *bytes; /* For the two kinds that have a place. */
};
/* clang-format on */

/* Oldest first. Zeroed is empty. */
struct chunks {
    ARRAY(struct chunk) all;
    size_t first;
    uint64_t bytes;
    bool failed; /* Out of memory, so something is missing. */
};

/* Takes over the bytes, and reads them all. */
struct chunk chunk_of(enum chunk_kind kind, uint64_t segment_number, uint64_t offset, struct buffer *bytes);
bool chunk_is_intact(const struct chunk *chunk);

/* Even an order counts for something, so that no number of them is without a limit. */
static inline size_t chunk_weight(const struct chunk *chunk) {
    return sizeof *chunk + (chunk->bytes != NULL ? chunk->bytes->size : 0);
}

static inline bool chunks_are_empty(const struct chunks *chunks) {
    return chunks->first == chunks->all.count;
}

/* The first two take over the chunk's bytes and give them away. The third shares those of all. */
void chunks_push(struct chunks *chunks, struct chunk chunk);
bool chunks_pop(struct chunks *chunks, struct chunk *chunk);
void chunks_share(struct chunks *to, const struct chunks *from);

void chunks_clear(struct chunks *chunks);
void chunks_fini(struct chunks *chunks);
