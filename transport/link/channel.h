/*
 * What a link runs on: whole frames, in order, to and from one peer. TCP is one kind. A kind starts its own
 * struct with a channel, and fills in the table. Everything here is called under the owner's lock, and so
 * touches no payload: the bytes are for a worker to move (transport/io/workers.h).
 */
#pragma once

#include "transport/base/address.h"
#include "transport/base/runtime.h"
#include "transport/link/frame.h"
#include "transport/link/tls/tls.h"

struct channel {
    const struct channel_ops *ops;
    struct runtime *runtime;
    struct address peer;

    bool is_starved; /* The last read found no whole frame. */
    uint64_t heard_ns;

    bool is_broken;
    bool was_violated; /* It broke because the peer did not keep to the protocol. */
    struct flowring_error trouble;
};

/* What holds for all later frames, once the peer has proved the secret. */
struct channel_terms {
    enum frame_type payload_type;                         /* The one type that may have a payload, or 0. */
    bool (*batch_is_intact)(struct flowring_slice batch); /* No batch is read before this has passed it. */
    struct tls_terms tls;                                 /* Its context is NULL for clear text. */
};

struct channel_ops {
    /* Queues a frame, and retains its payload. */
    void (*write)(struct channel *channel, const struct frame *frame);

    /* Whether at most so many bytes are unsent. If not, there will be a turn once some have left. */
    bool (*has_room)(struct channel *channel, size_t unsent_bytes_max);

    /* Lends the next whole frame until the next call. A channel that is not read soon stops receiving. */
    bool (*read)(struct channel *channel, struct frame *frame);

    /* Until this, no frame may have a payload, and none is parsed before the last is dealt with. */
    void (*open)(struct channel *channel, const struct channel_terms *terms);

    /* For one that was accepted and has lent its first frame: ends it, and leaves its socket to the caller.
     */
    int (*give_up_socket)(struct channel *channel);
    /* Only the I/O thread calls these. The first starts what is due. The second does not block. */
    void (*step)(struct channel *channel);
    void (*destroy)(struct channel *channel);
};

/* The first reason is the one that is kept. A peer is rejected with the rule of the protocol that it broke.
 */
PRINTF_LIKE(3) void channel_break_as(struct channel *channel, bool is_violation, const char *format, ...);
#define channel_break(channel, ...) channel_break_as(channel, false, __VA_ARGS__)
#define channel_reject(channel, ...) channel_break_as(channel, true, __VA_ARGS__)
