/*
 * The half of a TCP channel that moves the bytes. It is a job on a worker, and trades whole frames with the
 * other half, in tcp.c, through a mailbox.
 *
 *     outgoing --frame--> plain --TLS--> wire --> the socket --TLS--> parser --verify--> incoming
 *
 * In clear text the two TLS steps fall away, and a payload is sent from the buffer that it lies in. One send
 * and one receive are outstanding, so bytes cannot reorder. Any failure ends the socket for good.
 */
#pragma once

#include "transport/io/workers.h"
#include "transport/link/channel.h"
#include "transport/link/frame_parser.h"
#include "transport/link/frame_queue.h"

/* Among the outgoing frames, it marks where the terms begin. */
#define FRAME_TERMS ((enum frame_type)0)

/* Why a socket has ended. */
struct socket_ending {
    const char *reason; /* NULL for `code`. */
    int code;           /* An errno. */
    bool is_violation;
};

/* Under the worker's lock. */
struct mailbox {
    struct frame_queue outgoing;
    struct frame_queue incoming;
    size_t unread_bytes; /* Of frames that were received, and that the owner has not finished with. */
    bool awaits_reading; /* That is too much to receive more. */
    bool has_ended;      /* Nothing follows `incoming`. */
    struct socket_ending ending;
    bool leaves_fd_open;
    bool is_abandoned; /* The owner is gone, so the job frees it. */
};

/* What the owner looks at in every turn, and so without that lock. */
struct socket_gauges {
    atomic_bool has_mail;
    atomic_bool owner_awaits_room;
    atomic_uint_least64_t flushed_bytes; /* Of all the frames that were written. */
    atomic_uint_least64_t heard_ns;
    atomic_uint_least64_t sent_bytes, received_bytes, retransmit_count;
};

enum { SEND_VECTOR_COUNT = 64 };

struct socket {
    struct job job;
    struct mailbox mailbox;
    struct socket_gauges gauges;
    struct channel_terms terms; /* The owner's until it posts FRAME_TERMS. */

    /* The rest is the job's own. */
    struct address peer;
    int fd;
    bool has_begun;
    bool has_ended;
    struct socket_ending ending;
    bool has_cancelled;
    struct io_request connect, send, receive;

    struct frame_queue taken;
    uint64_t taken_bytes;
    struct gather plain, wire;
    struct iovec send_vectors[SEND_VECTOR_COUNT];
    struct buffer *send_owners[SEND_VECTOR_COUNT];
    uint64_t counted_ns; /* When retransmits last were. */

    struct iovec receive_vectors[2];
    struct frame_parser parser;
    struct frame_queue parsed;
    size_t unread_bytes_max;
    struct tls *tls;
};

/* It dials if `fd` is negative. Returns NULL without memory. */
struct socket *socket_start(struct runtime *runtime, int fd, const struct address *peer);

/* The owner's last use of it. What has not been sent is dropped. */
void socket_abandon(struct socket *socket);
