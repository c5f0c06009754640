/*
 * Frames over one socket, with one send and one receive outstanding so that bytes cannot reorder.
 * A batch is received straight into the buffer that the journal and the consumer will use.
 */
#pragma once

#include "transport/base/runtime.h"
#include "transport/io/io.h"
#include "transport/link/frame.h"
#include "transport/link/tls.h"

enum { SEND_VECTOR_COUNT = 64 };

struct connection {
    struct runtime *runtime;
    int fd;
    struct address peer;
    struct io_request connect, send, receive;
    bool broken;
    struct flowring_error trouble; /* Why it broke. */
    uint64_t heard_ns;
    uint64_t spoke_ns;

    struct gather wire;
    struct iovec send_vectors[SEND_VECTOR_COUNT];
    struct buffer *send_owners[SEND_VECTOR_COUNT];

    struct buffer *inbox; /* Received bytes that are not yet part of a frame, from `inbox_offset` on. */
    size_t inbox_offset;
    struct iovec receive_vectors[2];
    bool starved; /* The owner has asked for a frame that is not all here. */

    enum frame_type
        payload_type; /* 0 until the peer has proved itself, so a stranger cannot make us allocate. */
    bool (*takes_batch)(struct connection *connection); /* Until it does, batches stay in the socket. */

    struct frame_header header; /* Of the frame that is coming in; its type is 0 between frames. */
    uint8_t fields[FRAME_FIELD_BYTES_MAX];
    struct buffer *batch;

    struct tls *tls;
    struct gather plain;
    struct buffer *encrypted;
};

/* Takes over `fd`. A negative one is a failure to make the socket, and the connection starts broken. */
void connection_init(struct connection *connection, struct runtime *runtime, int fd,
                     const struct address *peer);
void connection_dial(struct connection *connection);

/* Waits for its requests, so while the node runs call it only once connection_is_over(). */
void connection_fini(struct connection *connection);

/* All later frames go through `tls`, which it takes over even if that is NULL. */
void connection_secure(struct connection *connection, struct tls *tls);

/* Queues a frame. `batch` may be NULL. */
void connection_write(struct connection *connection, enum frame_type type, const struct encoder *fields,
                      struct buffer *batch);

/* Borrows the next whole frame until the next call. */
bool connection_read(struct connection *connection, struct frame *frame);

/* Starts the send and the receive that are due. */
void connection_step(struct connection *connection);

/* The first reason is the one that is kept. */
PRINTF_LIKE(2) void connection_break(struct connection *connection, const char *format, ...);

static inline size_t connection_unsent_bytes(const struct connection *connection) {
    return connection->wire.bytes + connection->plain.bytes;
}

static inline bool connection_is_over(const struct connection *connection) {
    return connection->broken && !connection->connect.pending && !connection->send.pending &&
           !connection->receive.pending;
}
