/*
 * Bytes on their way to a socket or a file. Headers are copied in and batches are only referred to, so
 * one vectored write carries many of both. Bytes never move once added: the kernel may be reading them.
 */
#pragma once

#include "transport/base/buffer.h"

#include <sys/uio.h>

struct gather_chunk {
    struct buffer *buffer;
    size_t offset;
    size_t size;
};

/* Zeroed, with a pool, is empty. */
struct gather {
    struct buffer_pool *pool;
    struct buffer *scratch; /* Where copies go. */
    struct gather_chunk *chunks;
    size_t first;
    size_t end;
    size_t capacity;
    size_t bytes;
    bool failed; /* Out of memory, so something is missing. */
};

void gather_fini(struct gather *gather);
void gather_copy(struct gather *gather, const void *data, size_t size);
void gather_refer(struct gather *gather, struct buffer *buffer);

/* Describes up to `bytes_max` of the oldest bytes. Returns the count of vectors. `owners` may be NULL. */
size_t gather_peek(const struct gather *gather, size_t bytes_max, struct iovec *vectors,
                   struct buffer **owners, size_t vector_count_max);

/* Copies out the oldest bytes. */
void gather_read(const struct gather *gather, uint8_t *to, size_t bytes);

/* Forgets the oldest bytes. */
void gather_consume(struct gather *gather, size_t bytes);
