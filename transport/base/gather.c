#include "transport/base/gather.h"

#include <stdlib.h>

#define SCRATCH_BYTES (16 * KIB)
#define COPIED_BYTES_MAX (2 * KIB) /* Below this, a copy is cheaper than two more vectors. */

void gather_fini(struct gather *gather) {
    gather_consume(gather, gather->bytes);
    buffer_release(gather->scratch);
    free(gather->chunks);
    *gather = (struct gather){.pool = gather->pool};
}

static bool make_room(struct gather *gather) {
    if (gather->chunks != NULL && gather->end < gather->capacity)
        return true;
    if (gather->chunks != NULL && gather->first > gather->capacity / 2) {
        gather->end -= gather->first;
        memmove(gather->chunks, gather->chunks + gather->first, gather->end * sizeof *gather->chunks);
        gather->first = 0;
        return true;
    }
    size_t capacity = 2 * gather->capacity + 16;
    struct gather_chunk *chunks = reallocarray(gather->chunks, capacity, sizeof *chunks);
    if (chunks == NULL)
        return false;
    gather->chunks = chunks;
    gather->capacity = capacity;
    return true;
}

static void add_chunk(struct gather *gather, struct buffer *buffer, size_t offset, size_t size) {
    struct gather_chunk *last = gather->end > gather->first ? &gather->chunks[gather->end - 1] : NULL;
    if (last != NULL && last->buffer == buffer && last->offset + last->size == offset) {
        last->size += size;
    } else if (make_room(gather)) {
        gather->chunks[gather->end++] = (struct gather_chunk){buffer_retain(buffer), offset, size};
    } else {
        gather->failed = true;
        return;
    }
    gather->bytes += size;
}

void gather_copy(struct gather *gather, const void *data, size_t size) {
    if (size == 0)
        return;
    struct buffer *scratch = gather->scratch;
    if (scratch == NULL || size > scratch->capacity - scratch->size) {
        buffer_release(scratch);
        scratch = gather->scratch = buffer_create(gather->pool, MAX(size, SCRATCH_BYTES));
        if (scratch == NULL) {
            gather->failed = true;
            return;
        }
    }
    memcpy(scratch->data + scratch->size, data, size);
    add_chunk(gather, scratch, scratch->size, size);
    scratch->size += size;
}

void gather_refer(struct gather *gather, struct buffer *buffer) {
    if (buffer->size <= COPIED_BYTES_MAX)
        gather_copy(gather, buffer->data, buffer->size);
    else
        add_chunk(gather, buffer, 0, buffer->size);
}

size_t gather_peek(const struct gather *gather, size_t bytes_max, struct iovec *vectors,
                   struct buffer **owners, size_t vector_count_max) {
    size_t count = 0;
    for (; count < MIN(vector_count_max, gather->end - gather->first) && bytes_max > 0; count++) {
        const struct gather_chunk *chunk = &gather->chunks[gather->first + count];
        vectors[count] = (struct iovec){chunk->buffer->data + chunk->offset, MIN(chunk->size, bytes_max)};
        bytes_max -= vectors[count].iov_len;
        if (owners != NULL)
            owners[count] = chunk->buffer;
    }
    return count;
}

void gather_read(const struct gather *gather, uint8_t *to, size_t bytes) {
    ASSERT(bytes <= gather->bytes);
    for (size_t i = gather->first; bytes > 0; i++) {
        const struct gather_chunk *chunk = &gather->chunks[i];
        size_t size = MIN(bytes, chunk->size);
        to = mempcpy(to, chunk->buffer->data + chunk->offset, size);
        bytes -= size;
    }
}

void gather_consume(struct gather *gather, size_t bytes) {
    ASSERT(bytes <= gather->bytes);
    gather->bytes -= bytes;
    while (bytes > 0) {
        struct gather_chunk *chunk = &gather->chunks[gather->first];
        size_t size = MIN(bytes, chunk->size);
        chunk->offset += size;
        chunk->size -= size;
        bytes -= size;
        if (chunk->size == 0) {
            buffer_release(chunk->buffer);
            gather->first++;
        }
    }
}
