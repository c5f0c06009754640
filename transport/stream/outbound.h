/*
 * The sending end of a link: one stream for each queue that has a stream number. It dials until it is told to
 * stop, and sends whatever lies on its assigned shelves. What gets there is the balancer's choice.
 */
#pragma once

#include "transport/link/link.h"
#include "transport/store/store.h"
#include "transport/stream/ack.h"

enum stream_state {
    STREAM_VACANT,
    STREAM_NEW,       /* It has its shelf, and waits for that to be safe. */
    STREAM_ANNOUNCED, /* It waits for the peer's first ack. */
    STREAM_FLOWING,
    STREAM_RENUMBERED, /* That ack could not be true. It starts again on a new link. */
    STREAM_CLOSING,
};

struct stream_out {
    struct shelf *shelf; /* NULL while it is vacant or closing. */
    enum stream_state state;
    struct ack ack;      /* The latest. */
    uint64_t terms_ns;   /* Since when acks have had its intake and terms. */
    uint64_t reruled_ns; /* When they last went from one rule to another, or 0. */
    struct parcel *sent; /* The last whose every piece was sent, until that is acknowledged. */
    uint32_t piece_index;
    uint64_t expected; /* The number that the peer takes next. */
};

struct outbound {
    struct list entry;
    struct link_context *context;
    struct store *store;
    char peer_id[NAME_SIZE];
    uint32_t link_index;
    struct address address;
    bool is_abandoned;

    struct link *link; /* NULL between attempts. */
    bool is_reachable; /* The peer has acknowledged every stream. */
    bool has_said_settled;
    uint64_t backoff_ns; /* 0 unless the last attempt failed. */
    uint64_t retry_ns;
    uint64_t room_asked_ns;
    uint64_t complaint;            /* A checksum of the last, which is not repeated. */
    struct flowring_error refusal; /* Empty unless the last attempt found that the two cannot link. */

    ARRAY(struct stream_out) streams; /* By their number. */
    uint64_t told_lsn;                /* The sweep that the peer was last told of, or NEVER. */
    size_t turn;
    uint64_t patience_end_ns;
    bool is_amid_pieces; /* Two large flowfiles at once could fill a disk that has room for either. */
};

/* ---- For the network ---- */

void outbound_receive(struct outbound *outbound);
void outbound_send(struct outbound *outbound);
void outbound_hang_up(struct outbound *outbound);

/* ---- For its owner ---- */

static inline void outbound_retry_now(struct outbound *outbound) {
    outbound->retry_ns = 0;
}

void outbound_set_address(struct outbound *outbound, const struct address *address);

/* The network frees it in its next turn, so forget it. */
static inline void outbound_abandon(struct outbound *outbound) {
    outbound->is_abandoned = true;
}

static inline bool outbound_is_reachable(const struct outbound *outbound) {
    return outbound->is_reachable;
}

/* Cards are connected without a word between them, so only a first answer shows that there is a path. */
static inline bool outbound_may_lack_path(const struct outbound *outbound) {
    return outbound->link != NULL && outbound->link->channel->kind == CHANNEL_RDMA && !outbound->is_reachable;
}

/* Whether a link has been lost or an attempt has failed, with no success since. */
static inline bool outbound_has_failed(const struct outbound *outbound) {
    return outbound->backoff_ns != 0;
}

/* Whether the peer is in reach, and is not that store. */
static inline bool outbound_leads_to_other(const struct outbound *outbound, struct flowring_id store_id) {
    return outbound->is_reachable && !id_equal(outbound->link->peer.store_id, store_id);
}

/* NULL unless the peer has acknowledged this queue's stream. */
static inline const struct stream_out *outbound_stream(const struct outbound *outbound,
                                                       const struct store_queue *queue) {
    if (queue->stream_number >= outbound->streams.count || !link_is_open(outbound->link))
        return NULL;
    const struct stream_out *stream = &outbound->streams.items[queue->stream_number];
    return stream->state == STREAM_FLOWING && stream->shelf->queue == queue ? stream : NULL;
}

/* Whether one more parcel may be assigned, whatever its size. */
bool stream_has_credit(const struct stream_out *stream);

/* Whether the peer has given its final ack on every stream. Without streams, only the caller knows. */
bool outbound_is_final(const struct outbound *outbound, bool is_offloading);

/* Tells such a peer, once, that nothing is assigned to it any more. */
void outbound_say_settled(struct outbound *outbound);

/* Has the peer measure its disk, now and then for as long as this is repeated. The link must be open. */
void outbound_ask_for_room(struct outbound *outbound);

/* A stream that the peer has refused flows again only on a new link. */
void outbound_start_again(struct outbound *outbound);
