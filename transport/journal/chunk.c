#include "transport/journal/chunk.h"

#include "transport/base/checksum.h"
#include "transport/batch/batch.h"

static uint64_t checksum_of(const struct buffer *bytes) {
    return checksum(bytes->data, bytes->size, 0) | 1;
}

struct chunk chunk_of(enum chunk_kind kind, uint64_t segment_number, uint64_t offset, struct buffer *bytes) {
    return (struct chunk){kind, .place = {segment_number, offset, checksum_of(bytes)}, .bytes = bytes};
}

bool chunk_is_intact(const struct chunk *chunk) {
    return chunk->place.checksum == 0 ? batch_is_intact(buffer_slice(chunk->bytes))
                                      : chunk->place.checksum == checksum_of(chunk->bytes);
}

void chunks_push(struct chunks *chunks, struct chunk chunk) {
    if (chunks->first > chunks->all.count / 2) {
        chunks->all.count -= chunks->first;
        memmove(chunks->all.items, chunks->all.items + chunks->first, chunks->all.count * sizeof chunk);
        chunks->first = 0;
    }
    if (ARRAY_APPEND(&chunks->all, chunk)) {
        chunks->bytes += chunk_weight(&chunk);
    } else {
        chunks->failed = true;
        buffer_release(chunk.bytes);
    }
}

bool chunks_pop(struct chunks *chunks, struct chunk *chunk) {
    if (chunks_are_empty(chunks))
        return false;
    *chunk = chunks->all.items[chunks->first++];
    chunks->bytes -= chunk_weight(chunk);
    return true;
}

void chunks_share(struct chunks *to, const struct chunks *from) {
    to->failed |= from->failed;
    for (size_t i = from->first; i < from->all.count; i++) {
        struct chunk chunk = from->all.items[i];
        if (chunk.bytes != NULL)
            buffer_retain(chunk.bytes);
        chunks_push(to, chunk);
    }
}

void chunks_clear(struct chunks *chunks) {
    for (struct chunk chunk; chunks_pop(chunks, &chunk);)
        buffer_release(chunk.bytes);
    chunks->failed = false;
}

void chunks_fini(struct chunks *chunks) {
    chunks_clear(chunks);
    ARRAY_FINI(&chunks->all);
    chunks->first = 0;
}
