/*
 * Turns what is being staged into chunks for the mirrors, so that they sync while this disk does. A batch of
 * any size goes in the buffer that it is in, under its own checksum. What lies between such batches is
 * copied.
 */
#include "transport/journal/internal.h"

#define SHARED_BYTES_MIN (16 * KIB)

/* ---- Without the lock ---- */

static void flush_small_bytes(struct journal *journal, uint64_t end) {
    struct stager *stager = &journal->stager;
    stager->tapped.failed |= stager->small_bytes.failed;
    for (struct flowring_slice rest = encoder_slice(&stager->small_bytes); rest.size > 0;) {
        uint64_t offset = end - rest.size;
        struct flowring_slice part = slice_take(&rest, CHUNK_BYTES_MAX);
        struct buffer *bytes = buffer_create(&journal->runtime->buffers, part.size);
        if (bytes == NULL) {
            stager->tapped.failed = true;
            break;
        }
        bytes->size = (size_t)(bytes_copy(bytes->data, part) - bytes->data);
        chunks_push(&stager->tapped, chunk_of(CHUNK_HEAD, stager->segment_number, offset, bytes));
    }
    encoder_reset(&stager->small_bytes);
}

void tap_record(struct journal *journal, const struct pending_record *pending,
                const struct record_header *header) {
    struct stager *stager = &journal->stager;
    struct flowring_slice operations = encoder_slice(&pending->operations.encoder);
    struct buffer *batch = pending->batch;

    encode_raw(&stager->small_bytes, header, sizeof *header);
    if (batch != NULL && batch->size >= SHARED_BYTES_MIN) {
        uint64_t offset = pending->mark.offset - operations.size - batch->size;
        flush_small_bytes(journal, offset);
        chunks_push(&stager->tapped, (struct chunk){CHUNK_HEAD, .place = {stager->segment_number, offset, 0},
                                                    .bytes = buffer_retain(batch)});
    } else if (batch != NULL) {
        encode_raw(&stager->small_bytes, batch->data, batch->size);
    }
    encode_raw(&stager->small_bytes, operations.data, operations.size);
}

bool tap_finish(struct journal *journal) {
    struct stager *stager = &journal->stager;
    flush_small_bytes(journal, stager->taken_mark.offset);
    if (stager->small_bytes.capacity > WRITE_BYTES_MAX) /* A large checkpoint has passed. */
        encoder_fini(&stager->small_bytes);
    chunks_push(&stager->tapped, (struct chunk){CHUNK_MARK, .mark = {stager->taken_mark.lsn}});
    return !stager->tapped.failed;
}

/* ---- With it ---- */

void tap_collect(struct journal *journal) {
    chunks_share(&journal->tapped, &journal->stager.tapped);
    chunks_clear(&journal->stager.tapped);
}

void tap_free(struct journal *journal, const struct segment *segment) {
    if (segment != NULL && journal->gate.taps)
        chunks_push(&journal->tapped, (struct chunk){CHUNK_FREE, .free = {segment->number, segment->number}});
}
