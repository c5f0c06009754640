/*
 * The sending end of a link: one stream for each queue that has a stream number. It dials until it is told to
 * stop, and sends whatever lies on its assigned shelves. What gets there is the balancer's choice.
 */
#pragma once

#include "transport/link/link.h"

enum stream_state {
    STREAM_VACANT,
    STREAM_NEW,
    STREAM_ANNOUNCED,
    STREAM_FLOWING,
    STREAM_RENUMBERED,
    STREAM_CLOSING
};

struct stream_out {
    struct shelf *shelf; /* NULL while it is vacant or closing. */
    enum stream_state state;
    struct ack ack;      /* The latest. */
    struct parcel *sent; /* The last whose every piece was sent, until that is acknowledged. */
    uint32_t piece_index;
    uint64_t expected; /* The number that the peer takes next. */
};

struct outbound {
    struct list entry;
    struct link_context *context;
    char peer_id[NAME_SIZE];
    uint32_t link_index;
    struct address address; /* The owner may change it, */
    bool abandoned;         /* or set this, after which it must forget the outbound. */

    struct link *link; /* NULL between attempts. */
    bool reachable;    /* Every stream has stated its position. */
    bool has_said_settled;
    unsigned failure_count;
    uint64_t retry_ns;
    uint64_t room_asked_ns;
    uint64_t complaint; /* A checksum of the last, which is not repeated. */

    struct stream_out *streams; /* By their stream number. */
    size_t stream_count;
    uint64_t told_lsn; /* The sweep that the peer was last told of, or NEVER. */
    size_t turn;
    bool is_amid_pieces; /* Two large flowfiles at once could fill a disk that has room for either. */
};

void outbound_receive(struct outbound *outbound);
void outbound_send(struct outbound *outbound);

/* Blocks if requests are still pending. */
void outbound_hang_up(struct outbound *outbound);

/* NULL unless the peer has stated its position for this queue. */
static inline struct stream_out *outbound_stream(const struct outbound *outbound,
                                                 const struct store_queue *queue) {
    if (queue->stream_number >= outbound->stream_count || !link_is_open(outbound->link))
        return NULL;
    struct stream_out *stream = &outbound->streams[queue->stream_number];
    return stream->state == STREAM_FLOWING && stream->shelf->queue == queue ? stream : NULL;
}

/* Whether the peer has given its final position for every stream. Without streams, only the caller knows. */
bool outbound_is_final(const struct outbound *outbound, bool is_offloading);

/* Tells such a peer, once, that nothing is assigned to it any more. */
void outbound_say_settled(struct outbound *outbound);

/* Has the peer measure its disk, now and then for as long as this is repeated. The link must be open. */
void outbound_ask_for_room(struct outbound *outbound);

/* A stream that the peer has refused flows again only on a new link. */
void outbound_start_again(struct outbound *outbound);

/* Whether one more parcel may be assigned, whatever its size. */
bool stream_has_credit(const struct stream_out *stream);
