/*
 * ZeroMQ PUSH/PULL, a message for each flowfile, set up for throughput as its guide advises.
 *
 * It comes in two forms. At its fastest it is told that the corpus is constant, so that sending neither
 * copies nor allocates. The other copies, as flowring does, and as it must when the caller reuses a buffer.
 */
#include "bench/compare/measure.h"
#include "bench/wait.h"
#include "transport/base/error.h"

#include <sys/sysinfo.h>
#include <unistd.h>
#include <zmq.h>

enum {
    QUEUED_BYTES = 16 << 20,
    HIGH_WATER_MARK_MIN = 1000, /* ZeroMQ's default. */
    HIGH_WATER_MARK_MAX = 100000,
    LARGE_BYTES = 16 << 10, /* From about here one thread would have to pass a gigabyte a second. */
};

struct zeromq_end {
    void *context;
    void *socket;
    size_t take_count;
    bool is_stamped;
};

/*
 * The guide advises an I/O thread for each gigabyte a second. More than there are spare cores only slow it.
 */
static int large_io_threads(void) {
    return (get_nprocs() + 1) / 2;
}

static struct long_text describe_constant(void) {
    int major, minor, patch;

    zmq_version(&major, &minor, &patch);
    return text_format(
        "%d.%d.%d PUSH/PULL, zero-copy with zmq_send_const and zmq_msg_recv, high-water marks of %d MiB "
        "(%d to %d messages), 1 I/O thread (%d in the sender from %d KiB); stores and acknowledges nothing",
        major, minor, patch, QUEUED_BYTES >> 20, HIGH_WATER_MARK_MIN, HIGH_WATER_MARK_MAX, large_io_threads(),
        LARGE_BYTES >> 10);
}

static struct long_text describe_copying(void) {
    return text_format("the same with zmq_send, which copies the caller's bytes as flowring_put does");
}

static bool failed(const char *action, struct flowring_error *error) {
    return FAIL(error, false, "ZeroMQ cannot %s: %s", action, zmq_strerror(zmq_errno()));
}

static bool set_option(void *socket, int option, int value) {
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

static int high_water_mark(const struct trial_plan *plan) {
    uint64_t count = QUEUED_BYTES / (plan->size_bytes + 1);

    return (int)MIN(MAX(count, HIGH_WATER_MARK_MIN), HIGH_WATER_MARK_MAX);
}

static bool end_open(struct zeromq_end *end, const struct trial_plan *plan, int type, int io_threads,
                     struct flowring_error *error) {
    end->take_count = plan_count_in(plan, TAKE_BYTES);
    end->is_stamped = plan->sample_latency;
    end->context = zmq_ctx_new();
    if (end->context == NULL || zmq_ctx_set(end->context, ZMQ_IO_THREADS, io_threads) != 0)
        return failed("make a context", error);
    end->socket = zmq_socket(end->context, type);
    if (end->socket == NULL || !set_option(end->socket, ZMQ_LINGER, 0) ||
        !set_option(end->socket, ZMQ_SNDHWM, high_water_mark(plan)) ||
        !set_option(end->socket, ZMQ_RCVHWM, high_water_mark(plan)) ||
        !set_option(end->socket, ZMQ_RCVTIMEO, TICK_MS))
        return failed("make a socket", error);
    return true;
}

static void end_close(void *state) {
    struct zeromq_end *end = state;

    if (end->socket != NULL)
        zmq_close(end->socket);
    if (end->context != NULL)
        zmq_ctx_term(end->context);
}

/* Beside flowring's shared memory it takes a Unix socket, which is the nearest that it has. */
static bool takes_ipc(const struct trial_plan *plan) {
    return strcmp(settings_get(&plan->node, "link"), "shm") == 0;
}

static struct long_text ipc_endpoint(unsigned number) {
    return text_format("ipc://@flowring-compare-%u", number);
}

static bool receiver_open(void *state, const struct trial_plan *plan, uint16_t *port,
                          struct flowring_error *error) {
    struct zeromq_end *end = state;
    struct long_text endpoint = text_format("tcp://%s:*", settings_get(&plan->node, "host"));

    if (!end_open(end, plan, ZMQ_PULL, 1, error))
        return false;
    if (takes_ipc(plan)) {
        *port = (uint16_t)(getpid() % UINT16_MAX + 1);
        return zmq_bind(end->socket, ipc_endpoint(*port).text) == 0 || failed("listen", error);
    }
    if (zmq_bind(end->socket, endpoint.text) != 0 ||
        zmq_getsockopt(end->socket, ZMQ_LAST_ENDPOINT, endpoint.text, &(size_t){sizeof endpoint}) != 0)
        return failed("listen", error);
    *port = (uint16_t)strtoul(strrchr(endpoint.text, ':') + 1, NULL, 10);
    return true;
}

static bool receive(void *state, struct receiver_tally *tally, struct flowring_error *error) {
    struct zeromq_end *end = state;
    zmq_msg_t message;
    bool ok = true;

    zmq_msg_init(&message);
    for (size_t count = end->take_count; ok && count > 0; count--) {
        int size = zmq_msg_recv(&message, end->socket, 0);
        if (size < 0) {
            ok = zmq_errno() == EAGAIN || zmq_errno() == EINTR || failed("receive", error);
            break;
        }
        uint64_t sent_ns = end->is_stamped
                               ? stamp_read_ns((struct flowring_slice){zmq_msg_data(&message), (size_t)size})
                               : 0;
        ok = sent_ns == 0 || tally_sample(tally, sent_ns, error);
        tally_add(tally, 1, (uint64_t)size);
    }
    zmq_msg_close(&message);
    return ok;
}

/* Its connections come up in the background, within the warm-up. */
static bool sender_open(void *state, const struct trial_plan *plan,
                        const struct receiver_address *destinations, struct flowring_error *error) {
    struct zeromq_end *end = state;

    if (!end_open(end, plan, ZMQ_PUSH, plan->size_bytes >= LARGE_BYTES ? large_io_threads() : 1, error))
        return false;
    for (size_t index = 0; index < plan->receiver_count; index++) {
        const struct host_port *address = &destinations[index].address;
        struct long_text endpoint =
            takes_ipc(plan) ? ipc_endpoint(address->port)
                            : text_format("tcp://%s", host_port_format(address->host, address->port).text);
        if (zmq_connect(end->socket, endpoint.text) != 0)
            return failed("connect", error);
    }
    return true;
}

static bool send_feed(const struct zeromq_end *end, int (*send)(void *, const void *, size_t, int),
                      struct feed *feed, struct flowring_error *error) {
    for (size_t count; (count = feed_wait(feed)) > 0;) {
        for (; count > 0; count--) {
            struct flowring_slice content = feed_next(feed);
            if (send(end->socket, content.data, content.size, 0) < 0)
                return failed("send", error);
        }
    }
    return true;
}

static bool send_constant(void *state, struct feed *feed, struct flowring_error *error) {
    return send_feed(state, zmq_send_const, feed, error);
}

static bool send_copying(void *state, struct feed *feed, struct flowring_error *error) {
    return send_feed(state, zmq_send, feed, error);
}

static void sender_abort(void *state) {
    struct zeromq_end *end = state;

    zmq_ctx_shutdown(end->context);
}

#define SHARED_FIELDS                                                                                  \
    .receiver_size = sizeof(struct zeromq_end), .receiver_open = receiver_open, .receive = receive,    \
    .receiver_close = end_close, .sender_size = sizeof(struct zeromq_end), .sender_open = sender_open, \
    .sender_abort = sender_abort, .sender_close = end_close

const struct bench_peer peer_zeromq = {"zeromq", describe_constant, .send = send_constant, SHARED_FIELDS};
const struct bench_peer peer_zeromq_copy = {"zeromq-copy", describe_copying, .send = send_copying,
                                            SHARED_FIELDS};
