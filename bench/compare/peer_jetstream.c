/*
 * NATS JetStream with file storage, set up for throughput: asynchronous publishing, and batched pulls with
 * one ack for each batch. A stream for each receiver spares the server from sharing one consumer among them.
 */
#include "bench/compare/measure.h"
#include "bench/net.h"
#include "bench/wait.h"
#include "transport/base/error.h"

#include <nats/nats.h>
#include <unistd.h>

#define SERVER_PATH "/usr/sbin/nats-server"

enum { PENDING_COUNT_MAX = 4096, PULL_COUNT = 1024, STOP_GRACE_MS = STALL_TIMEOUT_NS / MILLISECOND_NS };

/* The receivers are forked after the server has started, so they know it too. */
static struct host_port server_address;

static struct long_text describe(void) {
    return text_format("client %s, a file stream for each receiver, %d publishes in flight, pulls of %d "
                       "with one ack each; it acknowledges before it syncs",
                       nats_GetVersion(), PENDING_COUNT_MAX, PULL_COUNT);
}

/* ---- The server --------------------------------------------------------------------------------- */

static bool await_server(struct flowring_error *error) {
    uint64_t deadline_ns = monotonic_ns() + STALL_TIMEOUT_NS;
    int fd;

    while ((fd = net_connect(&server_address, error)) < 0)
        if (monotonic_ns() >= deadline_ns || !poll_until(NULL, 0, monotonic_ns() + TICK_NS, error))
            return false;
    close(fd);
    return true;
}

static bool start_server(struct child *server, const char *directory_path, struct flowring_error *error) {
    server_address = (struct host_port){.host = "127.0.0.1"};
    int finder = net_listen(&server_address, error);
    if (finder < 0)
        return false;
    close(finder);
    struct long_text port = text_format("%u", server_address.port);

    const char *argv[] = {SERVER_PATH, "-js", "-a", server_address.host, "-p", port.text, "-sd", ".", NULL};
    return start_quietly(server, argv, directory_path, error) && await_server(error);
}

bool measure_jetstream_rate(const struct measurement *measurement, double *figure,
                            struct flowring_error *error) {
    struct trial_dir dir = {0};
    struct child server = {0};

    *figure = NAN;
    error_write(error, "nats-server is not installed; note that its package starts a service");
    if (access(SERVER_PATH, X_OK) != 0)
        return true;
    bool ok = trial_dir_create(&dir, measurement->scratch, error) && start_server(&server, dir.path, error) &&
              measure_rate(measurement, figure, error);
    child_stop(&server, STOP_GRACE_MS);
    trial_dir_remove(&dir);
    return ok;
}

/* ---- Its clients -------------------------------------------------------------------------------- */

struct jetstream_end {
    natsConnection *connection;
    jsCtx *context;
    natsSubscription *subscription;
    const struct receiver_address *destinations;
    size_t destination_count;
};

static bool succeeded(natsStatus status, const char *action, struct flowring_error *error) {
    return status == NATS_OK ||
           FAIL(error, false, "JetStream cannot %s: %s", action, natsStatus_GetText(status));
}

static bool end_open(struct jetstream_end *end, struct flowring_error *error) {
    jsOptions options = {.PublishAsync = {.MaxPending = PENDING_COUNT_MAX, .StallWait = STOP_GRACE_MS}};

    return succeeded(natsConnection_ConnectTo(
                         &end->connection, host_port_format(server_address.host, server_address.port).text),
                     "connect", error) &&
           succeeded(natsConnection_JetStream(&end->context, end->connection, &options), "start", error);
}

/* The library's threads must be gone before the next trial forks. */
static void end_close(void *state) {
    struct jetstream_end *end = state;

    natsSubscription_Destroy(end->subscription);
    jsCtx_Destroy(end->context);
    natsConnection_Destroy(end->connection);
    nats_CloseAndWait(STOP_GRACE_MS);
}

static bool receiver_open(void *state, const struct trial_plan *plan, uint16_t *port,
                          struct flowring_error *error) {
    struct jetstream_end *end = state;
    const char *id = settings_get(&plan->node, "id");
    jsStreamConfig stream;
    jsSubOptions pulling;

    jsStreamConfig_Init(&stream);
    stream.Name = id;
    stream.Storage = js_FileStorage;
    jsSubOptions_Init(&pulling);
    pulling.Config.AckPolicy = js_AckAll;
    pulling.Config.MaxAckPending = (int64_t)16 * PULL_COUNT;
    *port = server_address.port;
    return end_open(end, error) &&
           succeeded(js_AddStream(NULL, end->context, &stream, NULL, NULL), "add a stream", error) &&
           succeeded(js_PullSubscribe(&end->subscription, end->context, id, id, NULL, &pulling, NULL),
                     "subscribe", error);
}

static bool receive(void *state, struct receiver_tally *tally, struct flowring_error *error) {
    struct jetstream_end *end = state;
    natsMsgList batch = {0};
    natsStatus status =
        natsSubscription_Fetch(&batch, end->subscription, PULL_COUNT, (int64_t)10 * TICK_MS, NULL);

    for (int index = 0; index < batch.Count; index++)
        tally_add(tally, 1, (uint64_t)natsMsg_GetDataLength(batch.Msgs[index]));
    if (batch.Count > 0)
        status = natsMsg_Ack(batch.Msgs[batch.Count - 1], NULL);
    natsMsgList_Destroy(&batch);
    return status == NATS_TIMEOUT || succeeded(status, "pull", error);
}

static bool sender_open(void *state, const struct trial_plan *plan,
                        const struct receiver_address *destinations, struct flowring_error *error) {
    struct jetstream_end *end = state;

    end->destinations = destinations;
    end->destination_count = plan->receiver_count;
    return end_open(end, error);
}

static bool send_feed(void *state, struct feed *feed, struct flowring_error *error) {
    const struct jetstream_end *end = state;
    natsStatus status = NATS_OK;

    for (size_t count; status == NATS_OK && (count = feed_wait(feed)) > 0;) {
        for (; status == NATS_OK && count > 0; count--) {
            const char *subject = end->destinations[feed->sent % end->destination_count].id;
            struct flowring_slice content = feed_next(feed);
            status = js_PublishAsync(end->context, subject, content.data, (int)content.size, NULL);
        }
    }
    if (status == NATS_OK)
        status = js_PublishAsyncComplete(end->context, &(jsPubOptions){.MaxWait = STOP_GRACE_MS});
    return succeeded(status, "publish", error);
}

static void sender_abort(void *state) {
    const struct jetstream_end *end = state;

    natsConnection_Close(end->connection);
}

const struct bench_peer peer_jetstream = {
    .name = "jetstream",
    .describe = describe,
    .receiver_size = sizeof(struct jetstream_end),
    .receiver_open = receiver_open,
    .receive = receive,
    .receiver_close = end_close,
    .sender_size = sizeof(struct jetstream_end),
    .sender_open = sender_open,
    .send = send_feed,
    .sender_abort = sender_abort,
    .sender_close = end_close,
};
