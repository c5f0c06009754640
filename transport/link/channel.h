/*
 * What a link runs on: whole frames, in order, to and from one peer. TCP is one kind. A kind starts its own
 * struct with a channel, and fills in the table. Everything here is called under the owner's lock.
 */
#pragma once

#include "transport/base/address.h"
#include "transport/base/runtime.h"
#include "transport/link/frame.h"
#include "transport/link/tls.h"

struct channel {
    const struct channel_ops *ops;
    struct runtime *runtime;
    struct address peer;
    enum frame_type
        payload_type; /* The one type that may have a payload. 0 keeps a stranger from making us allocate. */

    bool is_starved; /* The last read found no whole frame, so the channel is receiving. */
    uint64_t heard_ns;

    bool is_broken;
    bool was_violated; /* It broke because the peer did not keep to the protocol. */
    struct flowring_error trouble;
};

struct channel_ops {
    /* Queues a frame, and retains its payload, which may be NULL. */
    void (*write)(struct channel *channel, enum frame_type type, struct flowring_slice fields,
                  struct buffer *payload);
    size_t (*unsent_bytes)(const struct channel *channel);

    /* Lends the next whole frame until the next call. A channel that is not read does not receive. */
    bool (*read)(struct channel *channel, struct frame *frame);

    /* Starts the I/O that is due. Only the I/O thread calls it. */
    void (*step)(struct channel *channel);

    /* Protects all later frames with that key. A NULL `context` breaks the channel. */
    void (*encrypt)(struct channel *channel, struct tls_context *context, bool is_client,
                    const struct key *key);

    /* A channel ends in three steps: cancel its I/O, let that complete, destroy. Doing so early blocks. */
    void (*cancel)(struct channel *channel);
    bool (*is_idle)(const struct channel *channel);
    void (*destroy)(struct channel *channel);
};

/* The first reason is the one that is kept. A peer is rejected with the rule of the protocol that it broke.
 */
PRINTF_LIKE(3) void channel_break_as(struct channel *channel, bool is_violation, const char *format, ...);
#define channel_break(channel, ...) channel_break_as(channel, false, __VA_ARGS__)
#define channel_reject(channel, ...) channel_break_as(channel, true, __VA_ARGS__)
