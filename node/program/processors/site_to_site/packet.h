/*
 * A flowfile as Site-to-Site carries it, over either transport. Numbers are big-endian.
 *
 *     packet:  i32 count | count x (i32 size, name, i32 size, value) | i64 size | content
 *     chunk:   "SYNC" | i32 plain size | i32 packed size | a zlib stream | 1 if another follows, else 0
 *
 * Under compression each packet is cut into chunks of its own. The checksum is one CRC-32 of all the plain
 * packets of a transaction. Both directions stream content, and neither does I/O.
 */
#pragma once

#include "transport/base/array.h"
#include "transport/base/codec.h"

enum { CHUNK_BYTES = 64 * 1024, CHUNK_BYTES_MAX = 16 * 1024 * 1024 };

/* ---- Encoding ----------------------------------------------------------------------------------- */

/* Set `compresses`, and leave the rest zero. A lack of memory shows in `out`. */
struct packet_encoder {
    bool compresses;
    uint32_t checksum;    /* Zero it for each transaction. */
    struct encoder plain; /* Of the chunk that is being filled. */
};

/* Each adds to `out`. Between begin and end give exactly `content_size` bytes, in any number of pieces. */
void packet_encode_begin(struct packet_encoder *encoder, const struct flowring_attribute *attributes,
                         size_t attribute_count, uint64_t content_size, struct encoder *out);
void packet_encode_content(struct packet_encoder *encoder, struct flowring_slice piece, struct encoder *out);
void packet_encode_end(struct packet_encoder *encoder, struct encoder *out);

void packet_encoder_fini(struct packet_encoder *encoder);

/* ---- Decoding ----------------------------------------------------------------------------------- */

enum packet_event {
    PACKET_STARVED, /* All of the input has been used. */
    PACKET_BEGIN,   /* See `attributes` and `content_size`, which last until the end. */
    PACKET_CONTENT, /* See `piece`, which lasts until the next call and no longer than the input. */
    PACKET_END,     /* The input now starts just past the packet. */
    PACKET_REFUSED, /* See `fault`. The decoder is of no more use. */
};

/* Set `is_compressed`, and leave the rest zero. */
struct packet_decoder {
    bool is_compressed;
    uint32_t checksum;
    bool is_amid_packet;

    ARRAY(struct flowring_attribute) attributes; /* As sent, so a name may repeat. */
    uint64_t content_size;
    struct flowring_slice piece;
    const char *fault; /* Static. */

    /* Private to packet_decode.c. */
    enum { AT_COUNT, AT_TEXT_SIZE, AT_TEXT, AT_CONTENT_SIZE, AT_CONTENT, AT_END } place;
    struct encoder field;
    struct encoder texts;
    size_t text_index; /* Names are even, and values odd. */
    uint64_t left_bytes;
    struct unpacker *unpacker;
};

/* Takes bytes off the front of `input` until it has something to tell. */
enum packet_event packet_decode(struct packet_decoder *decoder, struct flowring_slice *input);

void packet_decoder_fini(struct packet_decoder *decoder);
