#include "transport/link/tcp/socket.h"

#include <errno.h>
#include <stdlib.h>

#define SEND_BYTES_MAX MIB
#define COUNTING_NS (100 * MILLISECOND_NS)

/* How far it receives ahead of the owner. Beyond that, bytes stay in the socket and push back on the peer. */
#define READ_AHEAD_BYTES (2 * MIB)

static void end_with(struct socket *socket, struct socket_ending ending) {
    if (!socket->has_ended)
        socket->ending = ending;
    socket->has_ended = true;
}

static void fail(struct socket *socket, const char *reason) {
    end_with(socket, (struct socket_ending){.reason = reason});
}

static void reject(struct socket *socket, const char *rule) {
    end_with(socket, (struct socket_ending){.reason = rule, .is_violation = true});
}

/* ---- Completions ---- */

static void run_again(struct socket *socket) {
    job_lock(&socket->job);
    job_wake(&socket->job);
    job_unlock(&socket->job);
}

static uint64_t now_ns(const struct socket *socket) {
    return socket->job.io->system->now_ns(socket->job.io);
}

/* Returns the bytes that the request has moved. */
static size_t hear_transfer(struct socket *socket, const struct io_request *request) {
    if (request->result == 0)
        fail(socket, "it hung up");
    else if (request->result < 0)
        end_with(socket, (struct socket_ending){.code = -request->result});
    run_again(socket);
    return (size_t)MAX(request->result, 0);
}

static void on_connected(struct io_request *request) {
    struct socket *socket = CONTAINER_OF(request, struct socket, connect);
    if (request->result < 0)
        end_with(socket, (struct socket_ending){.code = -request->result});
    run_again(socket);
}

static void count_retransmits(struct socket *socket) {
    struct io *io = socket->job.io;
    socket->counted_ns = now_ns(socket);
    int64_t count = io->system->retransmit_count(io, socket->fd);
    if (count >= 0)
        socket->gauges.retransmit_count = (uint64_t)count;
}

static void on_sent(struct io_request *request) {
    struct socket *socket = CONTAINER_OF(request, struct socket, send);
    size_t size = hear_transfer(socket, request);
    gather_consume(&socket->wire, size);
    socket->gauges.sent_bytes += size;
    if (now_ns(socket) >= socket->counted_ns + COUNTING_NS)
        count_retransmits(socket);
}

static void on_received(struct io_request *request) {
    struct socket *socket = CONTAINER_OF(request, struct socket, receive);
    size_t size = hear_transfer(socket, request);
    socket->gauges.received_bytes += size;
    socket->gauges.heard_ns = now_ns(socket);
    if (socket->tls != NULL)
        tls_absorb(socket->tls, size);
    else
        frame_parser_absorb(&socket->parser, size);
}

/* ---- Sending ---- */

static void adopt_terms(struct socket *socket) {
    struct tls_terms *tls = &socket->terms.tls;
    socket->parser.payload_type = socket->terms.payload_type;
    socket->unread_bytes_max = READ_AHEAD_BYTES;
    if (tls->context != NULL && (socket->tls = tls_create(tls, &socket->wire)) == NULL)
        fail(socket, "TLS cannot be set up");
    /* Bytes that are already here came in clear text, and would be taken for protected. */
    if (tls->context != NULL && frame_parser_unparsed_bytes(&socket->parser) > 0)
        reject(socket, "it sent frames ahead of TLS");
    explicit_bzero(&tls->key, sizeof tls->key);
}

/* Nothing is framed after a failure, since what follows the terms must never leave in clear text. */
static void frame_taken(struct socket *socket) {
    if (socket->taken.entries.failed)
        fail(socket, "out of memory");
    socket->taken_bytes += socket->taken.bytes;
    for (struct frame frame; frame_queue_pop(&socket->taken, &frame); buffer_release(frame.payload)) {
        if (socket->has_ended)
            continue;
        if (frame.type == FRAME_TERMS)
            adopt_terms(socket);
        else
            frame_write(socket->tls != NULL ? &socket->plain : &socket->wire, &frame);
    }
}

static void send_more(struct socket *socket) {
    if (socket->send.pending)
        return;
    if (socket->tls != NULL && socket->wire.bytes == 0 && !socket->plain.failed &&
        !tls_encrypt(socket->tls, &socket->plain))
        fail(socket, "the TLS handshake failed");
    if (socket->wire.failed || socket->plain.failed)
        fail(socket, "out of memory");
    if (socket->has_ended || socket->wire.bytes == 0)
        return;
    socket->send.vector_count = gather_peek(&socket->wire, SEND_BYTES_MAX, socket->send_vectors,
                                            socket->send_owners, SEND_VECTOR_COUNT);
    io_submit(socket->job.io, &socket->send);
}

/* Returns whether the owner is waiting for this. */
static bool show_flushed(struct socket *socket) {
    uint64_t flushed =
        socket->taken_bytes - MIN(socket->taken_bytes, socket->plain.bytes + socket->wire.bytes);
    if (flushed <= socket->gauges.flushed_bytes)
        return false;
    socket->gauges.flushed_bytes = flushed;
    return atomic_exchange(&socket->gauges.owner_awaits_room, false);
}

/* ---- Receiving ---- */

static bool decrypt(struct socket *socket) {
    struct iovec room[2];
    size_t size;
    frame_parser_room(&socket->parser, room);
    if (!tls_read(socket->tls, room[0], &size))
        fail(socket, "its TLS records are not valid");
    frame_parser_absorb(&socket->parser, size);
    return size > 0;
}

static void receive_more(struct socket *socket) {
    socket->receive.vector_count = 1;
    if (socket->tls != NULL)
        socket->receive_vectors[0] = tls_room(socket->tls);
    else
        socket->receive.vector_count = frame_parser_room(&socket->parser, socket->receive_vectors);
    io_submit(socket->job.io, &socket->receive);
}

static void accept_frame(struct socket *socket, const struct frame *frame) {
    if (frame->type == FRAME_BATCH && !socket->terms.batch_is_intact(buffer_slice(frame->payload)))
        reject(socket, "a batch was damaged on the way");
    else
        frame_queue_push(&socket->parsed, frame);
    if (socket->parsed.entries.failed)
        fail(socket, "out of memory");
    buffer_release(frame->payload);
}

static void parse(struct socket *socket, size_t unread_bytes) {
    while (!socket->has_ended && !socket->receive.pending &&
           unread_bytes + socket->parsed.bytes <= socket->unread_bytes_max) {
        struct frame frame;
        enum parse_result result = frame_parser_next(&socket->parser, &frame);
        if (result == PARSE_GAVE_FRAME)
            accept_frame(socket, &frame);
        else if (result == PARSE_MALFORMED)
            reject(socket, "it sent bytes that are not a flowring frame");
        else if (result == PARSE_NO_MEMORY)
            fail(socket, "out of memory");
        else if ((socket->tls == NULL || !decrypt(socket)) && !socket->has_ended)
            receive_more(socket);
    }
}

/* ---- The life of a socket ---- */

static void begin(struct socket *socket) {
    struct io *io = socket->job.io;
    bool dials = socket->fd < 0;
    socket->has_begun = true;
    if (dials)
        socket->fd = io->system->socket(io, &socket->peer);
    socket->connect.fd = socket->send.fd = socket->receive.fd = socket->fd;
    if (socket->fd < 0)
        end_with(socket, (struct socket_ending){.code = -socket->fd});
    else if (!frame_parser_init(&socket->parser, socket->wire.pool))
        fail(socket, "out of memory");
    else if (dials)
        io_submit(io, &socket->connect);
}

/* Returns whether there is news for the owner. */
static bool post(struct socket *socket) {
    struct mailbox *mailbox = &socket->mailbox;
    job_lock(&socket->job);
    bool has_mail = socket->parsed.bytes > 0 || socket->has_ended != mailbox->has_ended;
    mailbox->unread_bytes += socket->parsed.bytes;
    frame_queue_splice(&mailbox->incoming, &socket->parsed);
    mailbox->has_ended = socket->has_ended;
    mailbox->ending = socket->ending;
    mailbox->awaits_reading = !socket->has_ended && !socket->receive.pending && !socket->connect.pending;
    if (mailbox->awaits_reading && mailbox->unread_bytes <= socket->unread_bytes_max)
        job_wake(&socket->job); /* The owner has read on meanwhile. */
    if (has_mail)
        socket->gauges.has_mail = true;
    job_unlock(&socket->job);
    return has_mail;
}

/* Closing the descriptor would not end the requests. */
static void wind_up(struct socket *socket) {
    struct io *io = socket->job.io;
    if (!socket->has_cancelled) {
        io_cancel(io, &socket->connect);
        io_cancel(io, &socket->send);
        io_cancel(io, &socket->receive);
    }
    socket->has_cancelled = true;
    if (socket->connect.pending || socket->send.pending || socket->receive.pending)
        return;
    if (!socket->mailbox.leaves_fd_open)
        io_close(io, &socket->fd);
    frame_queue_fini(&socket->mailbox.incoming);
    frame_queue_fini(&socket->mailbox.outgoing);
    frame_queue_fini(&socket->taken);
    frame_queue_fini(&socket->parsed);
    frame_parser_fini(&socket->parser);
    tls_destroy(socket->tls);
    gather_fini(&socket->plain);
    gather_fini(&socket->wire);
    explicit_bzero(&socket->terms, sizeof socket->terms);
    job_end(&socket->job);
    free(socket);
}

static void run(struct job *job) {
    struct socket *socket = CONTAINER_OF(job, struct socket, job);
    job_lock(job);
    frame_queue_splice(&socket->taken, &socket->mailbox.outgoing);
    size_t unread_bytes = socket->mailbox.unread_bytes;
    bool is_abandoned = socket->mailbox.is_abandoned;
    job_unlock(job);
    if (is_abandoned) {
        wind_up(socket);
        return;
    }

    if (!socket->has_begun)
        begin(socket);
    frame_taken(socket);
    if (!socket->connect.pending) {
        parse(socket, unread_bytes);
        send_more(socket);
    }
    bool has_room = show_flushed(socket);
    if (post(socket) || has_room)
        job_report(job);
}

struct socket *socket_start(struct runtime *runtime, int fd, const struct address *peer) {
    struct socket *socket = malloc(sizeof *socket);
    if (socket == NULL)
        return NULL;
    *socket = (struct socket){
        .peer = *peer,
        .fd = fd,
        .connect = {.kind = IO_CONNECT, .address = &socket->peer, .done = on_connected},
        .send = {.kind = IO_SEND,
                 .vectors = socket->send_vectors,
                 .owners = socket->send_owners,
                 .done = on_sent},
        .receive = {.kind = IO_RECEIVE, .vectors = socket->receive_vectors, .done = on_received},
        .plain = {.pool = &runtime->buffers},
        .wire = {.pool = &runtime->buffers},
    };
    job_start(&socket->job, runtime->io, run);
    return socket;
}

void socket_abandon(struct socket *socket) {
    job_lock(&socket->job);
    socket->mailbox.is_abandoned = true;
    job_wake(&socket->job);
    job_unlock(&socket->job);
}
