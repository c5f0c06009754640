#include "transport/base/rope.h"

#define COPIED_BYTES_MAX KIB

static void release_inserts(struct rope *rope) {
    ARRAY_EACH (insert, &rope->inserts)
        buffer_release(insert->bytes);
    ARRAY_FINI(&rope->inserts);
    rope->inserted_bytes = 0;
}

void rope_fini(struct rope *rope) {
    release_inserts(rope);
    encoder_fini(&rope->encoder);
}

void rope_refer(struct rope *rope, struct buffer *bytes) {
    if (bytes->size <= COPIED_BYTES_MAX)
        encode_raw(&rope->encoder, bytes->data, bytes->size);
    else if (ARRAY_APPEND(&rope->inserts, (struct rope_insert){rope->encoder.size, bytes}))
        rope->inserted_bytes += buffer_retain(bytes)->size;
    else
        rope->encoder.failed = true;
}

/* From the back, so that each byte moves once. */
bool rope_flatten(struct rope *rope) {
    struct encoder *encoder = &rope->encoder;
    size_t unmoved_bytes = encoder->size;
    if (rope->inserts.count == 0 || encoder_extend(encoder, rope->inserted_bytes) == NULL)
        return !encoder->failed;
    uint8_t *end = encoder->data + encoder->size;
    for (size_t i = rope->inserts.count; i-- > 0;) {
        const struct rope_insert *insert = &rope->inserts.items[i];
        size_t following_bytes = unmoved_bytes - insert->offset;
        end = memmove(end - following_bytes, encoder->data + insert->offset, following_bytes);
        end = memcpy(end - insert->bytes->size, insert->bytes->data, insert->bytes->size);
        unmoved_bytes = insert->offset;
    }
    release_inserts(rope);
    return true;
}
