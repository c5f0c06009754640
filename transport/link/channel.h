/*
 * What a link runs on: whole frames, in order, to and from one peer. This is the half that the link holds.
 * Everything here is called under the owner's lock, and so touches no payload. The other half, which moves
 * the bytes and differs with the kind, is in pump.h.
 */
#pragma once

#include "transport/base/address.h"
#include "transport/base/runtime.h"
#include "transport/link/frame_queue.h"
#include "transport/link/tls/tls.h"

/* In the order of the option's words. The values are on the wire. Only a wish can be the first. */
enum channel_kind { CHANNEL_AUTO = 0, CHANNEL_TCP = 1, CHANNEL_SHM = 2, CHANNEL_RDMA = 3 };

static inline const char *channel_kind_name(enum channel_kind kind) {
    return (const char *[]){"auto", "tcp", "shm", "rdma"}[kind];
}

enum channel_count {
    COUNT_SENT_BYTES,
    COUNT_RECEIVED_BYTES,
    COUNT_RETRANSMITS,
    COUNT_COPIED_BYTES,
    COUNT_WAKEUPS,
    CHANNEL_COUNT_COUNT,
};

struct channel {
    enum channel_kind kind;
    struct runtime *runtime;
    struct address peer;

    bool is_starved; /* The last read found no whole frame. */
    uint64_t heard_ns;

    bool is_broken;
    bool was_violated; /* It broke because the peer did not keep to the protocol. */
    struct flowring_error trouble;

    /* The rest is its own. */
    struct pump *pump;
    struct frame_queue written; /* Since the last step. */
    uint64_t written_bytes;     /* Ever. */
    struct frame_queue unread;
    struct frame lent;                    /* Its type is 0 if there is none. */
    size_t finished_bytes;                /* Of frames that were read since the last step. */
    bool has_ended;                       /* Nothing follows `unread`. */
    uint64_t counts[CHANNEL_COUNT_COUNT]; /* As far as the node's counters have them. */
};

/* What holds for all later frames, once the peer has proved the secret. */
struct channel_terms {
    enum frame_type payload_type;                         /* The one type that may have a payload, or 0. */
    bool (*batch_is_intact)(struct flowring_slice batch); /* No batch is read before this has passed it. */
    struct tls_terms tls;                                 /* Its context is NULL for clear text. */
};

/*
 * For the I/O thread. It takes over the pump, and starts it. Without memory it frees that, and returns NULL.
 */
struct channel *channel_create(struct runtime *runtime, struct pump *pump, const struct address *peer);

/* Queues a frame, and retains its payload. */
void channel_write(struct channel *channel, const struct frame *frame);

/* Whether at most so many bytes are unsent. If not, there will be a turn once some have left. */
bool channel_has_room(struct channel *channel, size_t unsent_bytes_max);

/* While its owner is patient, what arrives need not wake it, where the kind allows that. */
void channel_set_patience(struct channel *channel, bool is_patient);

/* Lends the next whole frame until the next call. A channel that is not read soon stops receiving. */
bool channel_read(struct channel *channel, struct frame *frame);

/* Until this, no frame may have a payload, and none is parsed before the last is dealt with. */
void channel_open(struct channel *channel, const struct channel_terms *terms);

/*
 * Only the I/O thread calls these. The first starts what is due. The second does not block, and allows NULL.
 */
void channel_step(struct channel *channel);
void channel_destroy(struct channel *channel);

/*
 * The first reason is the one that is kept. A peer is rejected with the rule of the protocol that it broke.
 */
PRINTF_LIKE(3) void channel_break_as(struct channel *channel, bool is_violation, const char *format, ...);
#define channel_break(channel, ...) channel_break_as(channel, false, __VA_ARGS__)
#define channel_reject(channel, ...) channel_break_as(channel, true, __VA_ARGS__)
