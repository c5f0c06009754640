#include "transport/batch/batch.h"

#include "transport/base/checksum.h"

bool batch_is_intact(struct flowring_slice batch) {
    struct batch_header header;
    if (batch.size < sizeof header || batch.size > BATCH_BYTES_MAX)
        return false;
    memcpy(&header, batch.data, sizeof header);

    bool is_piece = header.flags & (BATCH_CONTINUES | BATCH_CONTINUED);
    if (header.version != BATCH_VERSION || header.flags > (BATCH_LZ4 | BATCH_CONTINUES | BATCH_CONTINUED) ||
        header.count == 0 || header.count > (is_piece ? 1 : BATCH_COUNT_MAX) ||
        header.body_bytes > BATCH_BYTES_MAX || header.piece_bytes > header.body_bytes ||
        (!(header.flags & BATCH_LZ4) && header.body_bytes != batch.size - sizeof header))
        return false;
    const uint8_t *covered = (const uint8_t *)batch.data + sizeof header.checksum;
    return header.checksum == checksum(covered, batch.size - sizeof header.checksum, 0);
}

bool attributes_next(struct decoder *encoded, struct flowring_attribute *attribute) {
    if (encoded->left == 0)
        return false;
    attribute->name = decode_slice(encoded);
    attribute->value = decode_slice(encoded);
    return !encoded->failed;
}

/* Sinks do this for each flowfile, so it keeps the decoder in registers. */
bool attributes_find(struct flowring_slice encoded, struct flowring_slice name,
                     struct flowring_slice *value) {
    for (struct decoder decoder = decoder_of(encoded); decoder.left > 0;) {
        bool is_wanted = slice_equal(decode_slice(&decoder), name);
        struct flowring_slice found = decode_slice(&decoder);
        if (is_wanted && !decoder.failed) {
            *value = found;
            return true;
        }
    }
    return false;
}
