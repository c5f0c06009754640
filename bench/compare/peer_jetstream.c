/*
 * NATS JetStream with file storage, set up for throughput: asynchronous publishing, and batched pulls with
 * one ack for each batch. A stream for each receiver spares the server from sharing one consumer among them.
 * In a cluster, each client talks straight to the server that leads its stream or consumer, which saves a
 * hop.
 */
#include "bench/compare/measure.h"
#include "bench/net.h"
#include "bench/wait.h"
#include "transport/base/error.h"

#include <nats/nats.h>
#include <unistd.h>

#define SERVER_PATH "/usr/sbin/nats-server"

enum { PENDING_COUNT_MAX = 4096, PULL_COUNT = 1024, STOP_GRACE_MS = STALL_TIMEOUT_NS / MILLISECOND_NS };

enum { REPLICA_COUNT = 3, LEADER_WAIT_MS = 1000 };

/* The receivers are forked after the servers have started, so they know them too. */
static struct server {
    char name[16];
    struct host_port address;
    struct host_port route; /* Where the others of its cluster dial it. */
} servers[REPLICA_COUNT];
static size_t server_count;

static struct long_text describe(void) {
    return text_format("client %s, a file stream for each receiver, %d publishes in flight, pulls of %d "
                       "with one ack each; it acknowledges before it syncs",
                       nats_GetVersion(), PENDING_COUNT_MAX, PULL_COUNT);
}

static struct long_text describe_replicated(void) {
    return text_format("%d servers, with each stream and consumer on all, and clients at the leaders; %s",
                       REPLICA_COUNT, describe().text);
}

/* ---- The servers -------------------------------------------------------------------------------- */

/* Each port is held until all have been found, so that none comes up twice. */
static bool find_ports(struct flowring_error *error) {
    int finders[2 * REPLICA_COUNT];
    size_t count = 0;

    for (; count < 2 * server_count; count++) {
        struct host_port *address = count % 2 == 0 ? &servers[count / 2].address : &servers[count / 2].route;
        *address = (struct host_port){.host = "127.0.0.1"};
        if ((finders[count] = net_listen(address, error)) < 0)
            break;
    }
    for (size_t index = 0; index < count; index++)
        close(finders[index]);
    return count == 2 * server_count;
}

static struct long_text url_of(const struct host_port *address) {
    return text_format("nats://%s", host_port_format(address->host, address->port).text);
}

static bool await_server(const struct server *server, struct flowring_error *error) {
    uint64_t deadline_ns = monotonic_ns() + STALL_TIMEOUT_NS;
    int fd;

    while ((fd = net_connect(&server->address, error)) < 0)
        if (monotonic_ns() >= deadline_ns || !poll_until(NULL, 0, monotonic_ns() + TICK_NS, error))
            return false;
    close(fd);
    return true;
}

static bool start_server(struct child *child, struct server *server, const char *directory_path,
                         struct flowring_error *error) {
    struct long_text port = text_format("%u", server->address.port);
    struct long_text own_route = url_of(&server->route);
    struct long_text routes = url_of(&servers[0].route);

    for (size_t index = 1; index < server_count; index++)
        routes = text_format("%s,%s", routes.text, url_of(&servers[index].route).text);
    snprintf(server->name, sizeof server->name, "server-%u", server->address.port);
    /* A lone server's arguments end before those of the cluster. */
    const char *argv[] = {SERVER_PATH,
                          "-js",
                          "-a",
                          server->address.host,
                          "-p",
                          port.text,
                          "-n",
                          server->name,
                          "-sd",
                          server->name,
                          server_count > 1 ? "--cluster" : NULL,
                          own_route.text,
                          "--cluster_name",
                          "compare",
                          "--routes",
                          routes.text,
                          NULL};
    return start_quietly(child, argv, directory_path, error) && await_server(server, error);
}

bool measure_jetstream_rate(const struct measurement *measurement, double *figure,
                            struct flowring_error *error) {
    struct trial_dir dir = {0};
    struct child children[REPLICA_COUNT] = {0};

    *figure = NAN;
    error_write(error, "nats-server is not installed; note that its package starts a service");
    if (access(SERVER_PATH, X_OK) != 0)
        return true;
    server_count = measurement->plan.peer == &peer_jetstream_replicated ? REPLICA_COUNT : 1;
    bool ok = trial_dir_create(&dir, measurement->scratch, error) && find_ports(error);
    for (size_t index = 0; ok && index < server_count; index++)
        ok = start_server(&children[index], &servers[index], dir.path, error);
    ok = ok && measure_rate(measurement, figure, error);
    for (size_t index = 0; index < server_count; index++)
        child_stop(&children[index], STOP_GRACE_MS);
    trial_dir_remove(&dir);
    return ok;
}

/* ---- Its clients -------------------------------------------------------------------------------- */

struct client {
    natsConnection *connection;
    jsCtx *context;
};

struct jetstream_end {
    struct client clients[REPLICA_COUNT]; /* One for each server, in their order. */
    natsSubscription *subscription;
    const struct receiver_address *destinations;
    size_t destination_count;
    jsCtx *leaders[RECEIVERS_MAX]; /* Of each destination's stream. */
};

static bool succeeded(natsStatus status, const char *action, struct flowring_error *error) {
    return status == NATS_OK ||
           FAIL(error, false, "JetStream cannot %s: %s", action, natsStatus_GetText(status));
}

static bool end_open(struct jetstream_end *end, struct flowring_error *error) {
    jsOptions options = {.PublishAsync = {.MaxPending = PENDING_COUNT_MAX, .StallWait = STOP_GRACE_MS}};

    for (size_t index = 0; index < server_count; index++) {
        struct client *client = &end->clients[index];
        if (!succeeded(natsConnection_ConnectTo(&client->connection, url_of(&servers[index].address).text),
                       "connect", error) ||
            !succeeded(natsConnection_JetStream(&client->context, client->connection, &options), "start",
                       error))
            return false;
    }
    return true;
}

/* The library's threads must be gone before the next trial forks. */
static void end_close(void *state) {
    struct jetstream_end *end = state;

    natsSubscription_Destroy(end->subscription);
    for (struct client *client = end->clients; client < end->clients + server_count; client++) {
        jsCtx_Destroy(client->context);
        natsConnection_Destroy(client->connection);
    }
    nats_CloseAndWait(STOP_GRACE_MS);
}

/* Requires that the leader has all of its followers, so that no figure is of fewer replicas. */
static bool find_leader(const jsClusterInfo *cluster, size_t *leader, struct flowring_error *error) {
    *leader = 0;
    if (server_count == 1)
        return true;
    if (cluster != NULL && cluster->Leader != NULL && cluster->ReplicasLen == REPLICA_COUNT - 1)
        for (; *leader < server_count; ++*leader)
            if (strcmp(servers[*leader].name, cluster->Leader) == 0)
                return true;
    return FAIL(error, false, "JetStream has no leader with %d replicas", REPLICA_COUNT);
}

static bool add_stream(jsCtx *context, const char *name, size_t *leader, struct flowring_error *error) {
    jsStreamConfig stream;
    jsStreamInfo *info = NULL;

    jsStreamConfig_Init(&stream);
    stream.Name = name;
    stream.Storage = js_FileStorage;
    stream.Replicas = (int64_t)server_count;
    bool ok = succeeded(js_AddStream(&info, context, &stream, &(jsOptions){.Wait = LEADER_WAIT_MS}, NULL),
                        "add a stream", error) &&
              find_leader(info->Cluster, leader, error);
    jsStreamInfo_Destroy(info);
    return ok;
}

static bool add_consumer(jsCtx *context, const char *name, size_t *leader, struct flowring_error *error) {
    jsConsumerConfig consumer;
    jsConsumerInfo *info = NULL;

    jsConsumerConfig_Init(&consumer);
    consumer.Durable = name;
    consumer.AckPolicy = js_AckAll;
    consumer.MaxAckPending = (int64_t)16 * PULL_COUNT;
    bool ok =
        succeeded(js_AddConsumer(&info, context, name, &consumer, &(jsOptions){.Wait = LEADER_WAIT_MS}, NULL),
                  "add a consumer", error) &&
        find_leader(info->Cluster, leader, error);
    jsConsumerInfo_Destroy(info);
    return ok;
}

static bool receiver_open(void *state, const struct trial_plan *plan, uint16_t *port,
                          struct flowring_error *error) {
    struct jetstream_end *end = state;
    const char *id = settings_get(&plan->node, "id");
    uint64_t deadline_ns =
        monotonic_ns() + STALL_TIMEOUT_NS - 5 * SECOND_NS; /* While the sender still listens. */
    size_t stream_leader, consumer_leader;

    if (!end_open(end, error))
        return false;
    /* A new cluster refuses or ignores requests until it has held its elections. */
    while (!add_stream(end->clients[0].context, id, &stream_leader, error) ||
           !add_consumer(end->clients[0].context, id, &consumer_leader, error))
        if (monotonic_ns() >= deadline_ns || !poll_until(NULL, 0, monotonic_ns() + TICK_NS, error))
            return false;
    *port = servers[stream_leader].address.port;
    return succeeded(
        js_PullSubscribe(&end->subscription, end->clients[consumer_leader].context, id, id, NULL, NULL, NULL),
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
    if (!end_open(end, error))
        return false;
    for (size_t index = 0; index < end->destination_count; index++)
        for (size_t server = 0; server < server_count; server++)
            if (servers[server].address.port == destinations[index].address.port)
                end->leaders[index] = end->clients[server].context;
    return true;
}

static bool send_feed(void *state, struct feed *feed, struct flowring_error *error) {
    const struct jetstream_end *end = state;
    natsStatus status = NATS_OK;

    for (size_t count; status == NATS_OK && (count = feed_wait(feed)) > 0;) {
        for (; status == NATS_OK && count > 0; count--) {
            size_t turn = feed->sent % end->destination_count;
            struct flowring_slice content = feed_next(feed);
            status = js_PublishAsync(end->leaders[turn], end->destinations[turn].id, content.data,
                                     (int)content.size, NULL);
        }
    }
    for (size_t index = 0; status == NATS_OK && index < server_count; index++)
        status =
            js_PublishAsyncComplete(end->clients[index].context, &(jsPubOptions){.MaxWait = STOP_GRACE_MS});
    return succeeded(status, "publish", error);
}

static void sender_abort(void *state) {
    const struct jetstream_end *end = state;

    for (size_t index = 0; index < server_count; index++)
        natsConnection_Close(end->clients[index].connection);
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

const struct bench_peer peer_jetstream_replicated = {
    .name = "jetstream-r3",
    .describe = describe_replicated,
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
