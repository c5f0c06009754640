#include "node/program/processors/site_to_site/packet.h"
#include "node/program/processors/site_to_site/protocol.h"

#include <endian.h>
#include <zlib.h>

/* zlib adds well under a thousandth to what it cannot shrink. */
enum { PACKED_BYTES_MAX = CHUNK_BYTES + 1024 };

static void add_chunk(struct packet_encoder *encoder, bool is_last, struct encoder *out) {
    struct encoder *plain = &encoder->plain;
    Bytef packed[PACKED_BYTES_MAX];
    uLongf packed_size = sizeof packed;

    if (plain->failed ||
        compress2(packed, &packed_size, (const Bytef *)plain->data, plain->size, Z_BEST_SPEED) != Z_OK) {
        out->failed = true;
    } else {
        encode_raw(out, "SYNC", 4);
        wire_add_i32(out, (uint32_t)plain->size);
        wire_add_i32(out, (uint32_t)packed_size);
        encode_raw(out, packed, packed_size);
        wire_add_byte(out, !is_last);
    }
    plain->size = 0;
}

/* A full chunk waits for the next byte, since NiFi cannot read an empty one after it. */
void packet_encode_content(struct packet_encoder *encoder, struct flowring_slice piece, struct encoder *out) {
    if (piece.size == 0)
        return;
    encoder->checksum = (uint32_t)crc32_z(encoder->checksum, piece.data, piece.size);
    if (!encoder->compresses) {
        encode_raw(out, piece.data, piece.size);
        return;
    }
    while (piece.size > 0) {
        if (encoder->plain.size == CHUNK_BYTES)
            add_chunk(encoder, false, out);
        struct flowring_slice part = slice_take(&piece, CHUNK_BYTES - encoder->plain.size);
        encode_raw(&encoder->plain, part.data, part.size);
    }
}

static void add_size(struct packet_encoder *encoder, size_t size, struct encoder *out) {
    uint32_t encoded = htobe32((uint32_t)size);
    packet_encode_content(encoder, (struct flowring_slice){&encoded, sizeof encoded}, out);
}

static void add_text(struct packet_encoder *encoder, struct flowring_slice text, struct encoder *out) {
    add_size(encoder, text.size, out);
    packet_encode_content(encoder, text, out);
}

void packet_encode_begin(struct packet_encoder *encoder, const struct flowring_attribute *attributes,
                         size_t attribute_count, uint64_t content_size, struct encoder *out) {
    uint64_t encoded_size = htobe64(content_size);

    encoder->plain.size = 0;
    add_size(encoder, attribute_count, out);
    for (size_t index = 0; index < attribute_count; index++) {
        add_text(encoder, attributes[index].name, out);
        add_text(encoder, attributes[index].value, out);
    }
    packet_encode_content(encoder, (struct flowring_slice){&encoded_size, sizeof encoded_size}, out);
}

void packet_encode_end(struct packet_encoder *encoder, struct encoder *out) {
    if (encoder->compresses)
        add_chunk(encoder, true, out);
}

void packet_encoder_fini(struct packet_encoder *encoder) {
    encoder_fini(&encoder->plain);
}
