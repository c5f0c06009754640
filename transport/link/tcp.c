/*
 * A channel over one TCP socket, with one send and one receive outstanding so that bytes cannot reorder.
 *
 *     write --> plain --TLS--> wire --> socket --> encrypted --TLS--> inbox, or into a payload --> read
 *
 * In clear text the two TLS steps fall away. A frame's header and fields pass through the inbox. Its payload
 * is received into a buffer of its own, which the journal and the consumer then share, and is sent from the
 * buffer that it lies in. Any failure breaks the channel for good: the link's owner dials again.
 */
#include "transport/link/tcp.h"

#include "transport/io/io.h"

#include <stdlib.h>

#define INBOX_BYTES (64 * KIB)
#define ENCRYPTED_BYTES (512 * KIB)
#define SEND_BYTES_MAX MIB

/* What follows a large payload is probably another, and whatever of that lands in the inbox is copied again.
 */
#define OVERRUN_BYTES (2 * KIB)

enum { SEND_VECTOR_COUNT = 64 };

struct tcp {
    struct channel channel;
    int fd;
    struct io_request connect, send, receive;

    struct gather wire;
    struct iovec send_vectors[SEND_VECTOR_COUNT];
    struct buffer *send_owners[SEND_VECTOR_COUNT];

    struct buffer *inbox; /* Received bytes that are not yet part of a frame, from `inbox_offset` on. */
    size_t inbox_offset;
    struct iovec receive_vectors[2];

    struct frame_header header; /* Of the frame that is coming in. Its type is 0 between frames. */
    uint8_t fields[FRAME_FIELD_BYTES_MAX];
    struct buffer *payload;

    struct tls *tls;
    struct gather plain;
    struct buffer *encrypted;
};

#define TCP_OF(pointer) CONTAINER_OF(pointer, struct tcp, channel)

static void break_with(struct tcp *tcp, int result) {
    char cause[64];
    channel_break(&tcp->channel, "%s", result == 0 ? "it hung up" : strerror_r(-result, cause, sizeof cause));
}

/* ---- Writing ---- */

static void write_frame(struct channel *channel, enum frame_type type, struct flowring_slice fields,
                        struct buffer *payload) {
    struct tcp *tcp = TCP_OF(channel);
    frame_write(tcp->tls != NULL ? &tcp->plain : &tcp->wire, type, fields, payload);
}

static size_t unsent_bytes(const struct channel *channel) {
    return TCP_OF(channel)->wire.bytes + TCP_OF(channel)->plain.bytes;
}

static void on_sent(struct io_request *request) {
    struct tcp *tcp = CONTAINER_OF(request, struct tcp, send);
    if (request->result <= 0) {
        break_with(tcp, request->result);
        return;
    }
    gather_consume(&tcp->wire, (size_t)request->result);
    tcp->channel.runtime->counters.link_bytes_sent += (size_t)request->result;
}

/* ---- Reading ---- */

static size_t payload_bytes_missing(const struct tcp *tcp) {
    return tcp->header.type != 0 && tcp->payload != NULL ? tcp->header.payload_bytes - tcp->payload->size : 0;
}

static void count_arrival(struct tcp *tcp, size_t size) {
    size_t direct = MIN(size, payload_bytes_missing(tcp));
    if (direct > 0)
        tcp->payload->size += direct;
    tcp->inbox->size += size - direct;
}

static void on_received(struct io_request *request) {
    struct tcp *tcp = CONTAINER_OF(request, struct tcp, receive);
    struct channel *channel = &tcp->channel;
    if (request->result <= 0) {
        break_with(tcp, request->result);
        return;
    }
    size_t size = (size_t)request->result;
    channel->runtime->counters.link_bytes_received += size;
    channel->heard_ns = channel->runtime->now_ns;
    channel->is_starved = false;
    if (tcp->tls == NULL)
        count_arrival(tcp, size);
    else
        tls_absorb(tcp->tls, (struct flowring_slice){tcp->encrypted->data, size});
}

static bool parse_header(struct tcp *tcp) {
    struct channel *channel = &tcp->channel;
    const uint8_t *at = tcp->inbox->data + tcp->inbox_offset;
    size_t size = tcp->inbox->size - tcp->inbox_offset;
    struct frame_header header;
    if (size < sizeof header)
        return false;
    memcpy(&header, at, sizeof header);

    bool is_plausible = frame_header_is_plausible(&header) &&
                        (header.payload_bytes == 0 || header.type == channel->payload_type);
    if (is_plausible && size < sizeof header + header.field_bytes)
        return false;
    if (!is_plausible || header.checksum != frame_checksum(&header, at + sizeof header)) {
        channel_reject(channel, "it sent bytes that are not a flowring frame");
        return false;
    }
    if (header.payload_bytes > 0 &&
        (tcp->payload = buffer_create(&channel->runtime->buffers, header.payload_bytes)) == NULL) {
        channel_break(channel, "out of memory");
        return false;
    }
    tcp->header = header;
    memcpy(tcp->fields, at + sizeof header, header.field_bytes);
    tcp->inbox_offset += sizeof header + header.field_bytes;
    return true;
}

static bool parse_frame(struct tcp *tcp) {
    if (tcp->header.type == 0 && !parse_header(tcp))
        return false;
    size_t size = MIN(payload_bytes_missing(tcp), tcp->inbox->size - tcp->inbox_offset);
    if (size > 0) {
        memcpy(tcp->payload->data + tcp->payload->size, tcp->inbox->data + tcp->inbox_offset, size);
        tcp->payload->size += size;
        tcp->inbox_offset += size;
    }
    return payload_bytes_missing(tcp) == 0;
}

/* Says where the next plain bytes go, once all that the inbox holds has been parsed. */
static size_t aim(struct tcp *tcp, struct iovec vectors[2]) {
    struct buffer *inbox = tcp->inbox;
    size_t count = 0;
    inbox->size -= tcp->inbox_offset;
    memmove(inbox->data, inbox->data + tcp->inbox_offset, inbox->size);
    tcp->inbox_offset = 0;

    if (payload_bytes_missing(tcp) > 0)
        vectors[count++] =
            (struct iovec){tcp->payload->data + tcp->payload->size, payload_bytes_missing(tcp)};
    vectors[count++] = (struct iovec){inbox->data + inbox->size, tcp->header.payload_bytes > INBOX_BYTES
                                                                     ? OVERRUN_BYTES
                                                                     : inbox->capacity - inbox->size};
    return count;
}

static bool decrypt(struct tcp *tcp) {
    struct iovec vectors[2];
    size_t size;
    aim(tcp, vectors);
    if (!tls_read(tcp->tls, vectors[0].iov_base, vectors[0].iov_len, &size))
        channel_break(&tcp->channel, "its TLS records are not valid");
    count_arrival(tcp, size);
    return size > 0;
}

static bool read_frame(struct channel *channel, struct frame *frame) {
    struct tcp *tcp = TCP_OF(channel);
    if (tcp->header.type == 0) {
        buffer_release(tcp->payload);
        tcp->payload = NULL;
    }
    if (channel->is_broken || channel->is_starved)
        return false;
    while (!parse_frame(tcp)) {
        if (channel->is_broken || tcp->tls == NULL || !decrypt(tcp)) {
            channel->is_starved = true;
            return false;
        }
    }
    *frame =
        (struct frame){tcp->header.type, {.at = tcp->fields, .left = tcp->header.field_bytes}, tcp->payload};
    tcp->header.type = 0;
    return !channel->is_broken;
}

/* ---- The life of a channel ---- */

static void step(struct channel *channel) {
    struct tcp *tcp = TCP_OF(channel);
    struct io *io = channel->runtime->io;
    if (!channel->is_broken && tcp->tls != NULL && !tls_encrypt(tcp->tls, &tcp->plain))
        channel_break(channel, "the TLS handshake failed");
    if (tcp->wire.failed || tcp->plain.failed)
        channel_break(channel, "out of memory");
    if (channel->is_broken || tcp->connect.pending)
        return;

    if (tcp->wire.bytes > 0 && !tcp->send.pending) {
        tcp->send.vector_count =
            gather_peek(&tcp->wire, SEND_BYTES_MAX, tcp->send_vectors, tcp->send_owners, SEND_VECTOR_COUNT);
        io_submit(io, &tcp->send);
    }
    if (channel->is_starved && !tcp->receive.pending) {
        tcp->receive.vector_count = 1;
        if (tcp->tls != NULL)
            tcp->receive_vectors[0] = (struct iovec){tcp->encrypted->data, tcp->encrypted->capacity};
        else
            tcp->receive.vector_count = aim(tcp, tcp->receive_vectors);
        io_submit(io, &tcp->receive);
    }
}

static void start_tls(struct channel *channel, struct tls_context *context, bool is_client,
                      const struct key *key) {
    struct tcp *tcp = TCP_OF(channel);
    tcp->tls = context != NULL ? tls_create(context, is_client, key, &tcp->wire) : NULL;
    tcp->encrypted = buffer_create(&channel->runtime->buffers, ENCRYPTED_BYTES);
    if (tcp->tls == NULL || tcp->encrypted == NULL)
        channel_break(channel, "TLS cannot be set up");
    /* Bytes that are already here came in clear text, and would be taken for protected. */
    if (tcp->inbox_offset < tcp->inbox->size)
        channel_reject(channel, "it sent frames ahead of TLS");
}

/* Closing the descriptor would not end the requests. */
static void cancel(struct channel *channel) {
    io_cancel(channel->runtime->io, &TCP_OF(channel)->connect);
    io_cancel(channel->runtime->io, &TCP_OF(channel)->send);
    io_cancel(channel->runtime->io, &TCP_OF(channel)->receive);
}

static bool is_idle(const struct channel *channel) {
    const struct tcp *tcp = TCP_OF(channel);
    return !tcp->connect.pending && !tcp->send.pending && !tcp->receive.pending;
}

static void destroy(struct channel *channel) {
    struct tcp *tcp = TCP_OF(channel);
    struct io *io = channel->runtime->io;
    channel_break(channel, "it was closed");
    (void)io_await(io, &tcp->connect);
    (void)io_await(io, &tcp->send);
    (void)io_await(io, &tcp->receive);
    io_close(io, &tcp->fd);
    gather_fini(&tcp->wire);
    gather_fini(&tcp->plain);
    buffer_release(tcp->inbox);
    buffer_release(tcp->payload);
    buffer_release(tcp->encrypted);
    tls_destroy(tcp->tls);
    free(tcp);
}

static const struct channel_ops TCP_OPS = {
    .write = write_frame,
    .unsent_bytes = unsent_bytes,
    .read = read_frame,
    .step = step,
    .encrypt = start_tls,
    .cancel = cancel,
    .is_idle = is_idle,
    .destroy = destroy,
};

static void on_connected(struct io_request *request) {
    if (request->result < 0)
        break_with(CONTAINER_OF(request, struct tcp, connect), request->result);
}

struct channel *tcp_adopt(struct runtime *runtime, int fd, const struct address *peer) {
    struct tcp *tcp = malloc(sizeof *tcp);
    if (tcp == NULL)
        return NULL;
    *tcp = (struct tcp){
        .channel = {&TCP_OPS, runtime, *peer, .is_starved = true, .heard_ns = runtime->now_ns},
        .fd = fd,
        .connect = {.kind = IO_CONNECT, .fd = fd, .address = &tcp->channel.peer, .done = on_connected},
        .send = {.kind = IO_SEND,
                 .fd = fd,
                 .vectors = tcp->send_vectors,
                 .owners = tcp->send_owners,
                 .done = on_sent},
        .receive = {.kind = IO_RECEIVE, .fd = fd, .vectors = tcp->receive_vectors, .done = on_received},
        .wire = {.pool = &runtime->buffers},
        .plain = {.pool = &runtime->buffers},
        .inbox = buffer_create(&runtime->buffers, INBOX_BYTES),
    };
    if (fd < 0)
        break_with(tcp, fd);
    if (tcp->inbox == NULL)
        channel_break(&tcp->channel, "out of memory");
    return &tcp->channel;
}

struct channel *tcp_dial(struct runtime *runtime, const struct address *peer) {
    int fd = runtime->io->system->socket(runtime->io, peer);
    struct channel *channel = tcp_adopt(runtime, fd, peer);
    if (channel == NULL)
        io_close(runtime->io, &fd);
    else if (!channel->is_broken)
        io_submit(runtime->io, &TCP_OF(channel)->connect);
    return channel;
}
