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
    FRAME_MESSAGE = 9, /* Between a member and the coordinator. It lies where a batch would. */
};

enum { FRAME_FIELD_BYTES_MAX = 1024 };

struct frame_header {
    uint16_t type;
    uint16_t field_bytes;
    uint32_t batch_bytes;
    uint64_t checksum; /* Of the rest of the header and the fields. A batch has its own. */
};
static_assert(sizeof(struct frame_header) == 16, "the header is part of the format");

/* Readers pass over fields after those they know, so a later version can add some. */
struct frame {
    enum frame_type type;
    struct decoder fields;
    struct buffer *batch;
};

/* Whether a receiver takes batches. The values are on the wire. */
enum intake {
    INTAKE_UNOPENED =
        0, /* Its host has not opened the queue. It takes only those that are already assigned. */
    INTAKE_OPEN = 1,
    INTAKE_PAUSED = 2,
    INTAKE_FINAL = 3, /* It is offloading: whatever lies beyond its position is free to go elsewhere. */
};

/* The receiver's word on one stream. */
struct ack {
    uint64_t stream_number;
    uint64_t sequence;     /* Every number up to this one is stored. */
    uint64_t credit_count; /* The sender assigns more only while less than this lies beyond the position. */
    uint64_t credit_bytes;
    uint64_t intake;
    uint64_t queued_bytes;
    uint64_t drain_rate;

    /* A peer of release 0.1 sends none of these, and they read as 0. */
    uint64_t parcel_bytes_max; /* Its disk can hold no larger one. */
    uint64_t
        refused; /* For lack of room it drops this number and all after it, for as long as the link lasts. */
    uint64_t is_closed; /* It answers NOTICE_CLOSE, and is the last for that stream. */
};

/* What a ping from the dialler may carry. Any other is passed over. The values are on the wire. */
enum notice {
    NOTICE_WANTS_ROOM = 1, /* It has a parcel that no disk holds, and would hear of one that has grown. */
    NOTICE_CLOSE =
        2, /* Then a stream, which is empty. Once that is answered, its number may be opened again. */
    NOTICE_NO_OTHERS = 3, /* It has forgotten for good every stream of this link that is not open now. */
};

void ack_encode(struct encoder *fields, const struct ack *ack);
struct ack ack_decode(struct decoder *fields);

/* For a field that an earlier release does not send. */
static inline uint64_t decode_optional(struct decoder *fields) {
    return fields->left > 0 ? decode_number(fields) : 0;
}

/* `batch` may be NULL. */
void frame_write(struct gather *out, enum frame_type type, struct flowring_slice fields,
                 struct buffer *batch);

/* Whether to wait for its fields at all. */
bool frame_header_is_plausible(const struct frame_header *header);
uint64_t frame_checksum(const struct frame_header *header, const void *fields);
