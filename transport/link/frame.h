/* What a link carries: a header, a few fields, and perhaps a batch. docs/reference/formats.md draws it. */
#pragma once

#include "transport/base/codec.h"
#include "transport/base/gather.h"

/* The values are on the wire. */
enum frame_type {
    FRAME_HELLO = 1,
    FRAME_PROOF = 2,
    FRAME_REFUSE = 3,
    FRAME_PING = 4,
    FRAME_OPEN = 5,
    FRAME_BATCH = 6,
    FRAME_ACK = 7,
    FRAME_SETTLED = 8,
    FRAME_MESSAGE = 9, /* Between a member and the coordinator. */
    FRAME_MIRROR = 10, /* Between an owner and its buddy, */
    FRAME_CHUNK = 11,  /* and the same with bytes. */
    FRAME_SWITCH = 12, /* A step in setting up another channel than TCP. */
    FRAME_ASIDE = 13,  /* On such a channel, a frame whose payload goes another way, */
    FRAME_GRANT = 14,  /* and on RDMA, word that there are buffers for so many more of those. */
};

enum { FRAME_FIELD_BYTES_MAX = 1024, FRAME_PAYLOAD_BYTES_MAX = 4 << 20 };

struct frame_header {
    uint16_t type;
    uint16_t field_bytes;
    uint32_t payload_bytes;
    uint64_t checksum; /* Of the rest of the header and the fields. A payload has its own. */
};
static_assert(sizeof(struct frame_header) == 16, "the header is part of the format");

/* Readers pass over fields after those they know, so a later version can add some. */
struct frame {
    enum frame_type type;
    struct decoder fields;
    struct buffer *payload; /* May be NULL. */
};

static inline size_t frame_bytes(const struct frame *frame) {
    return sizeof(struct frame_header) + frame->fields.left +
           (frame->payload != NULL ? frame->payload->size : 0);
}

void frame_write(struct gather *out, const struct frame *frame);

/* Whether to wait for its fields at all. */
bool frame_header_is_plausible(const struct frame_header *header);
uint64_t frame_checksum(const struct frame_header *header, const void *fields);
