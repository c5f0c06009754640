/* The receiving end of a link: it stores batches, and tells each stream its sequence and its credit. */
#pragma once

#include "transport/link/link.h"
#include "transport/store/room.h"
#include "transport/stream/ack.h"

enum { PENDING_ACK_COUNT_MAX = 8 };

struct stream_in {
    struct shelf *shelf; /* NULL until the stream is opened. */
    uint64_t expected;
    uint64_t held_last; /* The highest number that the sender had given out when it opened the stream. */

    uint64_t transaction; /* Of a large flowfile that is still arriving, which a lost link discards. */
    struct parcel *parcel;

    uint64_t refused;      /* As in an ack. */
    uint64_t refused_room; /* The journal's, once it was rid of that. */
    uint64_t refused_ns;

    /* Numbers that are stored but not yet safe, oldest first. */
    struct pending_ack {
        uint64_t sequence;
        uint64_t lsn;
    } pending[PENDING_ACK_COUNT_MAX];
    size_t pending_count;

    bool has_acked;
    struct ack ack; /* The latest. */
    uint64_t review_ns;
    uint64_t review_pause_ns;
};

struct inbound {
    struct link link;
    struct store *store; /* NULL until the link is open, and any older one in its place has been ended. */
    enum intake intake;
    bool is_settled;
    ARRAY(struct stream_in) streams; /* By their number. */
};

/* Returns false for a batch that must wait for the disk. */
bool inbound_take_frame(struct inbound *inbound, struct frame frame);
void inbound_set_intake(struct inbound *inbound, enum intake intake);
void inbound_send(struct inbound *inbound);

/* Ends its streams. What they had fully received stays. */
void inbound_retire(struct inbound *inbound);
