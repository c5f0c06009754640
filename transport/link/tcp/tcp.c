/* The half of a TCP channel that its owner holds. It only trades frames with the socket: see socket.h. */
#include "transport/link/tcp/tcp.h"

#include "transport/link/tcp/socket.h"

#include <stdlib.h>

struct tcp {
    struct channel channel;
    struct socket *socket;

    struct frame_queue written; /* Since the last step. */
    uint64_t written_bytes;     /* Ever. */

    struct frame_queue unread;
    struct frame lent;     /* Its type is 0 if there is none. */
    size_t finished_bytes; /* Of frames that were read since the last step. */
    bool has_ended;        /* Nothing follows `unread`. */
    struct socket_ending ending;

    uint64_t sent_bytes, received_bytes, retransmit_count; /* As far as the node's counters have them. */
};

#define TCP_OF(pointer) CONTAINER_OF(pointer, struct tcp, channel)

/* ---- Writing ---- */

static void write_frame(struct channel *channel, const struct frame *frame) {
    frame_queue_push(&TCP_OF(channel)->written, frame);
    TCP_OF(channel)->written_bytes += frame_bytes(frame);
}

static void open_channel(struct channel *channel, const struct channel_terms *terms) {
    TCP_OF(channel)->socket->terms = *terms;
    write_frame(channel, &(struct frame){.type = FRAME_TERMS});
}

/* It looks again after asking, since the socket may have flushed just before. */
static bool has_room(struct channel *channel, size_t unsent_bytes_max) {
    struct tcp *tcp = TCP_OF(channel);
    struct socket_gauges *gauges = &tcp->socket->gauges;
    if (tcp->written_bytes - gauges->flushed_bytes > unsent_bytes_max)
        gauges->owner_awaits_room = true;
    return tcp->written_bytes - gauges->flushed_bytes <= unsent_bytes_max;
}

/* ---- Reading ---- */

static void collect_mail(struct tcp *tcp) {
    struct socket *socket = tcp->socket;
    job_lock(&socket->job);
    socket->gauges.has_mail = false;
    frame_queue_splice(&tcp->unread, &socket->mailbox.incoming);
    tcp->has_ended = socket->mailbox.has_ended;
    tcp->ending = socket->mailbox.ending;
    job_unlock(&socket->job);
    if (tcp->unread.entries.failed)
        channel_break(&tcp->channel, "out of memory");
}

static void break_as(struct channel *channel, const struct socket_ending *ending) {
    char cause[64];
    channel_break_as(channel, ending->is_violation, "%s",
                     ending->reason != NULL ? ending->reason : strerror_r(ending->code, cause, sizeof cause));
}

static bool read_frame(struct channel *channel, struct frame *frame) {
    struct tcp *tcp = TCP_OF(channel);
    tcp->finished_bytes += tcp->lent.type != 0 ? frame_bytes(&tcp->lent) : 0;
    buffer_release(tcp->lent.payload);
    tcp->lent = (struct frame){0};
    if (tcp->unread.bytes == 0 && tcp->socket->gauges.has_mail)
        collect_mail(tcp);
    channel->heard_ns = MAX(channel->heard_ns, tcp->socket->gauges.heard_ns);
    channel->is_starved = channel->is_broken || !frame_queue_pop(&tcp->unread, &tcp->lent);
    if (channel->is_starved && tcp->has_ended)
        break_as(channel, &tcp->ending);
    *frame = tcp->lent;
    return !channel->is_starved;
}

/* ---- The life of a channel ---- */

static void add_growth(uint64_t *counter, uint64_t *counted, uint64_t gauge) {
    *counter += gauge - *counted;
    *counted = gauge;
}

static void count(struct tcp *tcp) {
    struct counters *counters = &tcp->channel.runtime->counters;
    const struct socket_gauges *gauges = &tcp->socket->gauges;
    add_growth(&counters->link_bytes_sent, &tcp->sent_bytes, gauges->sent_bytes);
    add_growth(&counters->link_bytes_received, &tcp->received_bytes, gauges->received_bytes);
    add_growth(&counters->link_retransmits, &tcp->retransmit_count, gauges->retransmit_count);
}

/* An owner that has stopped reading would otherwise never get as far as the end. */
static void notice_ending(struct tcp *tcp) {
    struct socket *socket = tcp->socket;
    job_lock(&socket->job);
    bool has_ended = socket->mailbox.has_ended;
    struct socket_ending ending = socket->mailbox.ending;
    job_unlock(&socket->job);
    if (has_ended)
        break_as(&tcp->channel, &ending);
}

static void step(struct channel *channel) {
    struct tcp *tcp = TCP_OF(channel);
    struct socket *socket = tcp->socket;
    count(tcp);
    if (tcp->written.entries.failed)
        channel_break(channel, "out of memory");
    if (!channel->is_starved)
        notice_ending(tcp);
    if (channel->is_broken || (tcp->written.bytes == 0 && tcp->finished_bytes == 0))
        return;

    job_lock(&socket->job);
    if (tcp->written.bytes > 0 || socket->mailbox.awaits_reading)
        job_wake(&socket->job);
    frame_queue_splice(&socket->mailbox.outgoing, &tcp->written);
    socket->mailbox.unread_bytes -= tcp->finished_bytes;
    job_unlock(&socket->job);
    tcp->finished_bytes = 0;
}

/* The job receives nothing more until the first frame is dealt with, so no bytes stay behind. */
static int give_up_socket(struct channel *channel) {
    struct socket *socket = TCP_OF(channel)->socket;
    channel_break(channel, "it is for another node");
    job_lock(&socket->job);
    socket->mailbox.leaves_fd_open = true;
    job_unlock(&socket->job);
    return socket->fd;
}

static void destroy(struct channel *channel) {
    struct tcp *tcp = TCP_OF(channel);
    count(tcp);
    socket_abandon(tcp->socket);
    frame_queue_fini(&tcp->written);
    frame_queue_fini(&tcp->unread);
    buffer_release(tcp->lent.payload);
    free(tcp);
}

static const struct channel_ops TCP_OPS = {
    .write = write_frame,
    .has_room = has_room,
    .read = read_frame,
    .open = open_channel,
    .give_up_socket = give_up_socket,
    .step = step,
    .destroy = destroy,
};

struct channel *tcp_adopt(struct runtime *runtime, int fd, const struct address *peer) {
    struct tcp *tcp = malloc(sizeof *tcp);
    struct socket *socket = tcp != NULL ? socket_start(runtime, fd, peer) : NULL;
    if (socket == NULL) {
        free(tcp);
        return NULL;
    }
    *tcp = (struct tcp){{&TCP_OPS, runtime, *peer, .is_starved = true, .heard_ns = runtime->now_ns},
                        .socket = socket};
    return &tcp->channel;
}

struct channel *tcp_dial(struct runtime *runtime, const struct address *peer) {
    return tcp_adopt(runtime, -1, peer);
}
