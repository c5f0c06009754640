/* The machine's limit: the same bytes in large writes, with no framing, checksum or acknowledgement. */
#include "bench/compare/measure.h"
#include "bench/net.h"
#include "bench/wait.h"
#include "node/program/base/files.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CHUNK_BYTES = 256 << 10 };

static struct long_text describe(void) {
    return text_format("writes of %d KiB straight from the corpus, to each receiver in turn; no framing, "
                       "checksum or acknowledgement",
                       CHUNK_BYTES >> 10);
}

/* ---- The receiver ------------------------------------------------------------------------------- */

struct tcp_receiver {
    int listener;
    int connection;
    uint64_t size_bytes;
    uint64_t partial_bytes; /* Of a flowfile that is not yet whole. */
    char buffer[CHUNK_BYTES];
};

static bool receiver_open(void *state, const struct trial_plan *plan, uint16_t *port,
                          struct flowring_error *error) {
    struct tcp_receiver *receiver = state;
    struct host_port address = {0};

    snprintf(address.host, sizeof address.host, "%s", settings_get(&plan->node, "host"));
    receiver->size_bytes = plan->size_bytes;
    receiver->connection = -1;
    receiver->listener = net_listen(&address, error);
    *port = address.port;
    return receiver->listener >= 0;
}

static bool accept_sender(struct tcp_receiver *receiver, struct flowring_error *error) {
    struct pollfd caller = {.fd = receiver->listener, .events = POLLIN};
    struct timeval tick = {.tv_usec = TICK_MS * 1000};

    if (!poll_until(&caller, 1, monotonic_ns() + TICK_NS, error))
        return false;
    if (caller.revents == 0)
        return true;
    receiver->connection = net_accept(receiver->listener, &(struct host_port){0}, error);
    return receiver->connection >= 0 &&
           (setsockopt(receiver->connection, SOL_SOCKET, SO_RCVTIMEO, &tick, sizeof tick) == 0 ||
            FAIL(error, false, "cannot set a timeout: %s", strerror(errno)));
}

static bool receive(void *state, struct receiver_tally *tally, struct flowring_error *error) {
    struct tcp_receiver *receiver = state;

    if (receiver->connection < 0)
        return accept_sender(receiver, error);
    ssize_t size = recv(receiver->connection, receiver->buffer, sizeof receiver->buffer, 0);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR || FAIL(error, false, "cannot receive: %s", strerror(errno));
    if (size == 0)
        close_fd(&receiver->connection);
    receiver->partial_bytes += (uint64_t)size;
    tally_add(tally, receiver->partial_bytes / receiver->size_bytes, (uint64_t)size);
    receiver->partial_bytes %= receiver->size_bytes;
    return true;
}

static void receiver_close(void *state) {
    struct tcp_receiver *receiver = state;

    close_fd(&receiver->connection);
    close_fd(&receiver->listener);
}

/* ---- The sender --------------------------------------------------------------------------------- */

struct tcp_sender {
    size_t count;
    size_t turn;
    int connections[RECEIVERS_MAX];
};

static bool sender_open(void *state, const struct trial_plan *plan,
                        const struct receiver_address *destinations, struct flowring_error *error) {
    struct tcp_sender *sender = state;

    for (; sender->count < plan->receiver_count; sender->count++) {
        sender->connections[sender->count] = net_connect(&destinations[sender->count].address, error);
        if (sender->connections[sender->count] < 0)
            return false;
    }
    return true;
}

static bool write_to_next(struct tcp_sender *sender, struct flowring_slice chunk,
                          struct flowring_error *error) {
    int fd = sender->connections[sender->turn++ % sender->count];
    return write_all(fd, chunk) || FAIL(error, false, "cannot send: %s", strerror(errno));
}

/* The feed's slices adjoin until the corpus wraps round, so a chunk is a run of them and needs no copy. */
static bool send_feed(void *state, struct feed *feed, struct flowring_error *error) {
    struct flowring_slice chunk = {feed->bytes, 0};

    for (size_t count; (count = feed_wait(feed)) > 0;) {
        for (; count > 0; count--) {
            struct flowring_slice content = feed_next(feed);
            if (chunk.size >= CHUNK_BYTES || content.data != (const char *)chunk.data + chunk.size) {
                if (!write_to_next(state, chunk, error))
                    return false;
                chunk = (struct flowring_slice){content.data, 0};
            }
            chunk.size += content.size;
        }
    }
    return write_to_next(state, chunk, error);
}

static void sender_abort(void *state) {
    const struct tcp_sender *sender = state;

    /* It fails only for a connection that is broken already. */
    for (size_t index = 0; index < sender->count; index++)
        shutdown(sender->connections[index], SHUT_RDWR);
}

static void sender_close(void *state) {
    const struct tcp_sender *sender = state;

    for (size_t index = 0; index < sender->count; index++)
        close(sender->connections[index]);
}

const struct bench_peer peer_tcp = {
    .name = "tcp",
    .describe = describe,
    .receiver_size = sizeof(struct tcp_receiver),
    .receiver_open = receiver_open,
    .receive = receive,
    .receiver_close = receiver_close,
    .sender_size = sizeof(struct tcp_sender),
    .sender_open = sender_open,
    .send = send_feed,
    .sender_abort = sender_abort,
    .sender_close = sender_close,
};
