/*
 * Encoded bytes in which large values are only referred to. It is quick to make under a lock, and is
 * flattened later, without. Zeroed is empty.
 */
#pragma once

#include "transport/base/array.h"
#include "transport/base/buffer.h"
#include "transport/base/codec.h"

struct rope {
    struct encoder encoder; /* Its `failed` is the rope's. */
    ARRAY(struct rope_insert {
        size_t offset; /* In the encoder. */
        struct buffer *bytes;
    })
    inserts;
    size_t inserted_bytes;
};

void rope_fini(struct rope *rope);

/* Appends the buffer's bytes, which must not change. */
void rope_refer(struct rope *rope, struct buffer *bytes);

/* Leaves all the bytes in the encoder. Returns false without memory. */
bool rope_flatten(struct rope *rope);

static inline size_t rope_size(const struct rope *rope) {
    return rope->encoder.size + rope->inserted_bytes;
}
