/*
 * A channel on a TCP socket.
 *
 *     plain --TLS--> wire --> the socket --TLS--> parser
 *
 * In clear text the two TLS steps fall away, and a payload is sent from the buffer that it lies in. One send
 * and one receive are outstanding, so bytes cannot reorder.
 */
#include "transport/link/tcp.h"

#include "transport/link/pump.h"

#include <stdlib.h>

#define SEND_BYTES_MAX MIB
#define COUNTING_NS (100 * MILLISECOND_NS)

enum { SEND_VECTOR_COUNT = 64 };

struct tcp {
    struct pump pump;
    struct address peer;
    int fd;
    bool has_begun;
    bool has_cancelled;
    bool leaves_fd_open; /* The owner sets it before it abandons the pump. */
    struct io_request connect, send, receive;

    struct tls *tls;
    struct gather plain;
    struct iovec send_vectors[SEND_VECTOR_COUNT];
    struct buffer *send_owners[SEND_VECTOR_COUNT];
    uint64_t counted_ns; /* When retransmits last were. */
    struct iovec receive_vectors[2];
};

static struct tcp *tcp_of(struct pump *pump) {
    return CONTAINER_OF(pump, struct tcp, pump);
}

/* ---- Completions ---- */

/* Returns the bytes that the request has moved. */
static size_t hear_transfer(struct tcp *tcp, const struct io_request *request) {
    if (request->result == 0)
        pump_fail(&tcp->pump, "it hung up");
    else if (request->result < 0)
        pump_fail_system(&tcp->pump, -request->result);
    pump_run_again(&tcp->pump);
    return (size_t)MAX(request->result, 0);
}

static void on_connected(struct io_request *request) {
    struct tcp *tcp = CONTAINER_OF(request, struct tcp, connect);
    if (request->result < 0)
        pump_fail_system(&tcp->pump, -request->result);
    pump_run_again(&tcp->pump);
}

static void count_retransmits(struct tcp *tcp) {
    struct io *io = tcp->pump.job.io;
    uint64_t now_ns = io->system->now_ns(io);
    if (now_ns < tcp->counted_ns + COUNTING_NS)
        return;
    tcp->counted_ns = now_ns;
    int64_t count = io->system->retransmit_count(io, tcp->fd);
    if (count >= 0)
        tcp->pump.gauges.counts[COUNT_RETRANSMITS] = (uint64_t)count;
}

static void on_sent(struct io_request *request) {
    struct tcp *tcp = CONTAINER_OF(request, struct tcp, send);
    size_t size = hear_transfer(tcp, request);
    gather_consume(&tcp->pump.wire, size);
    tcp->pump.gauges.counts[COUNT_SENT_BYTES] += size;
    count_retransmits(tcp);
}

static void on_received(struct io_request *request) {
    struct tcp *tcp = CONTAINER_OF(request, struct tcp, receive);
    size_t size = hear_transfer(tcp, request);
    pump_note_heard(&tcp->pump, size);
    if (tcp->tls != NULL)
        tls_absorb(tcp->tls, size);
    else
        frame_parser_absorb(&tcp->pump.parser, size);
}

/* ---- Sending ---- */

static void start_tls(struct tcp *tcp) {
    struct pump *pump = &tcp->pump;
    if ((tcp->tls = tls_create(&pump->terms.tls, &pump->wire)) == NULL)
        pump_fail(pump, "TLS cannot be set up");
    /* Bytes that are already here came in clear text, and would be taken for protected. */
    if (frame_parser_unparsed_bytes(&pump->parser) > 0)
        pump_reject(pump, "it sent frames ahead of TLS");
    explicit_bzero(&pump->terms.tls.key, sizeof pump->terms.tls.key);
}

static void write_frame(struct pump *pump, const struct frame *frame) {
    struct tcp *tcp = tcp_of(pump);
    if (frame->type != FRAME_TERMS)
        frame_write(tcp->tls != NULL ? &tcp->plain : &pump->wire, frame);
    else if (pump->terms.tls.context != NULL)
        start_tls(tcp);
}

static void send_more(struct tcp *tcp) {
    struct pump *pump = &tcp->pump;
    if (tcp->send.pending)
        return;
    if (tcp->tls != NULL && pump->wire.bytes == 0 && !tcp->plain.failed &&
        !tls_encrypt(tcp->tls, &tcp->plain))
        pump_fail(pump, "the TLS handshake failed");
    if (pump->wire.failed || tcp->plain.failed)
        pump_fail(pump, "out of memory");
    if (pump->has_ended || pump->wire.bytes == 0)
        return;
    tcp->send.vector_count =
        gather_peek(&pump->wire, SEND_BYTES_MAX, tcp->send_vectors, tcp->send_owners, SEND_VECTOR_COUNT);
    io_submit(pump->job.io, &tcp->send);
}

/* ---- Receiving ---- */

static bool decrypt(struct tcp *tcp) {
    struct iovec room[2];
    size_t size;
    frame_parser_room(&tcp->pump.parser, room);
    if (!tls_read(tcp->tls, room[0], &size))
        pump_fail(&tcp->pump, "its TLS records are not valid");
    frame_parser_absorb(&tcp->pump.parser, size);
    return size > 0;
}

static void receive_more(struct tcp *tcp) {
    tcp->receive.vector_count = 1;
    if (tcp->tls != NULL)
        tcp->receive_vectors[0] = tls_room(tcp->tls);
    else
        tcp->receive.vector_count = frame_parser_room(&tcp->pump.parser, tcp->receive_vectors);
    io_submit(tcp->pump.job.io, &tcp->receive);
}

static void receive(struct tcp *tcp) {
    struct pump *pump = &tcp->pump;
    for (struct frame frame; !tcp->receive.pending && pump_is_hungry(pump);) {
        if (pump_parse(pump, &frame))
            pump_deliver(pump, &frame);
        else if (!pump->has_ended && (tcp->tls == NULL || !decrypt(tcp)) && !pump->has_ended)
            receive_more(tcp);
    }
}

/* ---- The life of a socket ---- */

static void begin(struct tcp *tcp) {
    struct io *io = tcp->pump.job.io;
    bool dials = tcp->fd < 0;
    tcp->has_begun = true;
    if (dials)
        tcp->fd = io->system->socket(io, &tcp->peer);
    tcp->connect.fd = tcp->send.fd = tcp->receive.fd = tcp->fd;
    if (tcp->fd < 0)
        pump_fail_system(&tcp->pump, -tcp->fd);
    else if (dials)
        io_submit(io, &tcp->connect);
}

static size_t move(struct pump *pump) {
    struct tcp *tcp = tcp_of(pump);
    if (!tcp->has_begun)
        begin(tcp);
    if (!tcp->connect.pending) {
        receive(tcp);
        send_more(tcp);
    }
    return tcp->plain.bytes + pump->wire.bytes;
}

/* Closing the descriptor would not end the requests. */
static bool wind_up(struct pump *pump) {
    struct tcp *tcp = tcp_of(pump);
    struct io *io = pump->job.io;
    if (!tcp->has_cancelled) {
        io_cancel(io, &tcp->connect);
        io_cancel(io, &tcp->send);
        io_cancel(io, &tcp->receive);
    }
    tcp->has_cancelled = true;
    if (tcp->connect.pending || tcp->send.pending || tcp->receive.pending)
        return false;
    if (!tcp->leaves_fd_open)
        io_close(io, &tcp->fd);
    tls_destroy(tcp->tls);
    gather_fini(&tcp->plain);
    return true;
}

struct channel *tcp_adopt(struct runtime *runtime, int fd, const struct address *peer) {
    static const struct pump_ops ops = {CHANNEL_TCP, write_frame, move, wind_up};
    struct tcp *tcp = malloc(sizeof *tcp);
    if (tcp == NULL)
        return NULL;
    *tcp = (struct tcp){
        .pump.ops = &ops,
        .peer = *peer,
        .fd = fd,
        .connect = {.kind = IO_CONNECT, .address = &tcp->peer, .done = on_connected},
        .send = {.kind = IO_SEND, .vectors = tcp->send_vectors, .owners = tcp->send_owners, .done = on_sent},
        .receive = {.kind = IO_RECEIVE, .vectors = tcp->receive_vectors, .done = on_received},
        .plain.pool = &runtime->buffers,
    };
    return channel_create(runtime, &tcp->pump, peer);
}

struct channel *tcp_dial(struct runtime *runtime, const struct address *peer) {
    return tcp_adopt(runtime, -1, peer);
}

/* The pump receives nothing more until the first frame is dealt with, so no bytes stay behind. */
int tcp_give_up_socket(struct channel *channel) {
    struct tcp *tcp = tcp_of(channel->pump);
    channel_break(channel, "it is for another node");
    tcp->leaves_fd_open = true;
    return tcp->fd;
}
