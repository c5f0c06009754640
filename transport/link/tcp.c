#include "transport/link/tcp.h"

#include "transport/batch/batch.h"

#include <stdarg.h>
#include <stdio.h>

#define INBOX_BYTES (64 * KIB)
#define ENCRYPTED_BYTES (512 * KIB)
#define SEND_BYTES_MAX MIB

/* What follows a large batch is probably another, and whatever of that lands in the inbox is copied again. */
#define OVERRUN_BYTES (2 * KIB)

void connection_break(struct connection *connection, const char *format, ...) {
    if (connection->broken)
        return;
    connection->broken = true;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(connection->trouble.message, sizeof connection->trouble.message, format, arguments);
    va_end(arguments);

    /* Closing the descriptor would not end them. */
    io_cancel(connection->runtime->io, &connection->connect);
    io_cancel(connection->runtime->io, &connection->send);
    io_cancel(connection->runtime->io, &connection->receive);
    runtime_wake(connection->runtime);
}

static void break_with(struct connection *connection, int result) {
    char cause[64];
    connection_break(connection, "%s", result == 0 ? "it hung up" : strerror_r(-result, cause, sizeof cause));
}

static void on_connected(struct io_request *request) {
    if (request->result < 0)
        break_with(CONTAINER_OF(request, struct connection, connect), request->result);
}

static void on_sent(struct io_request *request) {
    struct connection *connection = CONTAINER_OF(request, struct connection, send);
    if (request->result <= 0) {
        break_with(connection, request->result);
        return;
    }
    gather_consume(&connection->wire, (size_t)request->result);
    connection->runtime->counters.link_bytes_sent += (size_t)request->result;
}

static size_t batch_bytes_missing(const struct connection *connection) {
    return connection->header.type != 0 && connection->batch != NULL
               ? connection->header.batch_bytes - connection->batch->size
               : 0;
}

static void count_arrival(struct connection *connection, size_t size) {
    size_t direct = MIN(size, batch_bytes_missing(connection));
    if (direct > 0)
        connection->batch->size += direct;
    connection->inbox->size += size - direct;
}

static void on_received(struct io_request *request) {
    struct connection *connection = CONTAINER_OF(request, struct connection, receive);
    if (request->result <= 0) {
        break_with(connection, request->result);
        return;
    }
    size_t size = (size_t)request->result;
    connection->runtime->counters.link_bytes_received += size;
    connection->heard_ns = connection->runtime->now_ns;
    connection->starved = false;
    if (connection->tls == NULL)
        count_arrival(connection, size);
    else
        tls_absorb(connection->tls, (struct flowring_slice){connection->encrypted->data, size});
}

void connection_init(struct connection *connection, struct runtime *runtime, int fd,
                     const struct address *peer) {
    *connection = (struct connection){
        .runtime = runtime,
        .fd = fd,
        .peer = *peer,
        .connect = {.kind = IO_CONNECT, .fd = fd, .address = &connection->peer, .done = on_connected},
        .send = {.kind = IO_SEND,
                 .fd = fd,
                 .vectors = connection->send_vectors,
                 .owners = connection->send_owners,
                 .done = on_sent},
        .receive = {.kind = IO_RECEIVE,
                    .fd = fd,
                    .vectors = connection->receive_vectors,
                    .done = on_received},
        .heard_ns = runtime->now_ns,
        .spoke_ns = runtime->now_ns,
        .wire = {.pool = &runtime->buffers},
        .plain = {.pool = &runtime->buffers},
        .inbox = buffer_create(&runtime->buffers, INBOX_BYTES),
        .starved = true,
    };
    if (fd < 0)
        break_with(connection, fd);
    if (connection->inbox == NULL)
        connection_break(connection, "out of memory");
}

void connection_dial(struct connection *connection) {
    if (!connection->broken)
        io_submit(connection->runtime->io, &connection->connect);
}

void connection_fini(struct connection *connection) {
    struct io *io = connection->runtime->io;
    connection_break(connection, "it was closed");
    (void)io_await(io, &connection->connect);
    (void)io_await(io, &connection->send);
    (void)io_await(io, &connection->receive);
    io_close(io, &connection->fd);
    gather_fini(&connection->wire);
    gather_fini(&connection->plain);
    buffer_release(connection->inbox);
    buffer_release(connection->batch);
    buffer_release(connection->encrypted);
    tls_destroy(connection->tls);
}

void connection_secure(struct connection *connection, struct tls *tls) {
    connection->tls = tls;
    connection->encrypted = buffer_create(&connection->runtime->buffers, ENCRYPTED_BYTES);
    if (tls == NULL || connection->encrypted == NULL)
        connection_break(connection, "TLS cannot be set up");
    /* They came in clear text, and would be taken for protected. */
    if (connection->inbox_offset < connection->inbox->size)
        connection_break(connection, "it sent frames ahead of TLS");
}

void connection_write(struct connection *connection, enum frame_type type, const struct encoder *fields,
                      struct buffer *batch) {
    if (fields->failed)
        connection_break(connection, "out of memory");
    if (connection->broken)
        return;
    frame_write(connection->tls != NULL ? &connection->plain : &connection->wire, type, encoder_slice(fields),
                batch);
    connection->spoke_ns = connection->runtime->now_ns;
}

/* ---- Reading ---- */

static bool parse_header(struct connection *connection) {
    const uint8_t *at = connection->inbox->data + connection->inbox_offset;
    size_t size = connection->inbox->size - connection->inbox_offset;
    struct frame_header header;
    if (size < sizeof header)
        return false;
    memcpy(&header, at, sizeof header);

    bool plausible = frame_header_is_plausible(&header) &&
                     (header.batch_bytes == 0 || header.type == connection->payload_type);
    if (plausible && size < sizeof header + header.field_bytes)
        return false;
    if (!plausible || header.checksum != frame_checksum(&header, at + sizeof header)) {
        connection_break(connection, "it sent bytes that are not a flowring frame");
        return false;
    }
    if (header.batch_bytes > 0 &&
        (connection->batch = buffer_create(&connection->runtime->buffers, header.batch_bytes)) == NULL) {
        connection_break(connection, "out of memory");
        return false;
    }
    connection->header = header;
    memcpy(connection->fields, at + sizeof header, header.field_bytes);
    connection->inbox_offset += sizeof header + header.field_bytes;
    return true;
}

static bool parse_frame(struct connection *connection) {
    if (connection->header.type == 0 && !parse_header(connection))
        return false;
    size_t size = MIN(batch_bytes_missing(connection), connection->inbox->size - connection->inbox_offset);
    if (size > 0) {
        memcpy(connection->batch->data + connection->batch->size,
               connection->inbox->data + connection->inbox_offset, size);
        connection->batch->size += size;
        connection->inbox_offset += size;
    }
    return batch_bytes_missing(connection) == 0;
}

static size_t inbox_room(const struct connection *connection) {
    return connection->header.batch_bytes > INBOX_BYTES
               ? OVERRUN_BYTES
               : connection->inbox->capacity - connection->inbox->size;
}

/* Where the next plain bytes go. Only for a connection that has parsed all it can. */
static size_t aim(struct connection *connection, struct iovec vectors[2]) {
    struct buffer *inbox = connection->inbox;
    inbox->size -= connection->inbox_offset;
    memmove(inbox->data, inbox->data + connection->inbox_offset, inbox->size);
    connection->inbox_offset = 0;

    if (batch_bytes_missing(connection) == 0) {
        vectors[0] = (struct iovec){inbox->data + inbox->size, inbox_room(connection)};
        return 1;
    }
    vectors[0] =
        (struct iovec){connection->batch->data + connection->batch->size, batch_bytes_missing(connection)};
    vectors[1] = (struct iovec){inbox->data, inbox_room(connection)};
    return 2;
}

static bool decrypt(struct connection *connection) {
    struct iovec vectors[2];
    size_t size;
    aim(connection, vectors);
    if (!tls_read(connection->tls, vectors[0].iov_base, vectors[0].iov_len, &size))
        connection_break(connection, "its TLS records are not valid");
    count_arrival(connection, size);
    return size > 0;
}

bool connection_read(struct connection *connection, struct frame *frame) {
    if (connection->header.type == 0) {
        buffer_release(connection->batch);
        connection->batch = NULL;
    }
    if (connection->broken || connection->starved)
        return false;
    while (!parse_frame(connection)) {
        if (connection->broken || connection->tls == NULL || !decrypt(connection)) {
            connection->starved = true;
            return false;
        }
    }
    if (connection->header.type == FRAME_BATCH && !connection->takes_batch(connection))
        return false;
    *frame = (struct frame){connection->header.type,
                            {.at = connection->fields, .left = connection->header.field_bytes},
                            connection->batch};
    connection->header.type = 0;
    if (frame->type == FRAME_BATCH && !batch_is_intact(buffer_slice(frame->batch)))
        connection_break(connection, "a batch was damaged on the way");
    return !connection->broken;
}

void connection_step(struct connection *connection) {
    struct io *io = connection->runtime->io;
    if (!connection->broken && connection->tls != NULL && !tls_encrypt(connection->tls, &connection->plain))
        connection_break(connection, "the TLS handshake failed");
    if (connection->wire.failed || connection->plain.failed)
        connection_break(connection, "out of memory");
    if (connection->broken || connection->connect.pending)
        return;

    if (connection->wire.bytes > 0 && !connection->send.pending) {
        connection->send.vector_count =
            gather_peek(&connection->wire, SEND_BYTES_MAX, connection->send_vectors, connection->send_owners,
                        SEND_VECTOR_COUNT);
        io_submit(io, &connection->send);
    }
    if (connection->starved && !connection->receive.pending) {
        connection->receive.vector_count = 1;
        if (connection->tls != NULL)
            connection->receive_vectors[0] =
                (struct iovec){connection->encrypted->data, connection->encrypted->capacity};
        else
            connection->receive.vector_count = aim(connection, connection->receive_vectors);
        io_submit(io, &connection->receive);
    }
}
