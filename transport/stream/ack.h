/* What a receiver says of a stream, and a sender of its streams as a whole. */
#pragma once

#include "transport/store/store.h"

/* Whether a receiver takes batches. The values are on the wire. */
enum intake {
    INTAKE_UNOPENED = 0, /* Its host does not consume the queue, so it takes only what is already assigned. */
    INTAKE_OPEN = 1,
    INTAKE_PAUSED = 2,
    INTAKE_FINAL = 3, /* It is offloading: whatever lies beyond its sequence is free to go elsewhere. */
};

struct ack {
    uint64_t stream_number;
    uint64_t sequence;     /* Every number up to this one is stored. */
    uint64_t credit_count; /* The sender assigns more only while less than this lies beyond the sequence. */
    uint64_t credit_bytes;
    uint64_t intake;
    uint64_t queued_bytes;
    uint64_t drain_rate;

    /* A peer of release 0.1 sends none of these, and they read as 0. */
    uint64_t parcel_bytes_max; /* Its disk can hold no larger parcel. */
    uint64_t refused;      /* For lack of room it drops this number and all after it, while the link lasts. */
    uint64_t is_closed;    /* This ack answers NOTICE_CLOSE, and is the stream's last. */
    uint64_t suspect_last; /* It may have stored numbers up to this one, whatever the sequence says. */
    uint64_t consumers;    /* An enum consumers. */
    struct terms terms;
};

/* Whether the two say the same of how the receiver has opened the queue. */
static inline bool ack_has_same_terms(const struct ack *a, const struct ack *b) {
    return a->intake == b->intake && a->terms.rule == b->terms.rule && a->terms.abstains == b->terms.abstains;
}

void ack_encode(struct encoder *fields, const struct ack *ack);
struct ack ack_decode(struct decoder *fields);

/* What a ping from the sender may carry. Any other is passed over. The values are on the wire. */
enum notice {
    NOTICE_WANTS_ROOM = 1, /* It has a parcel that no disk holds, and would hear of one that has grown. */
    NOTICE_CLOSE = 2,      /* A stream's number follows. Once that is answered, it may be opened again. */
    NOTICE_NO_OTHERS = 3,  /* It has forgotten for good every stream of this link that is not open now. */
};

/* For a field that an earlier release does not send. */
static inline uint64_t decode_optional(struct decoder *fields) {
    return fields->left > 0 ? decode_number(fields) : 0;
}
