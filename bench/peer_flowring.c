/* flowring, through its public API, as a host that names the members itself. */
#include "bench/peer.h"
#include "bench/wait.h"
#include "transport/base/error.h"

#include <stdio.h>
#include <sys/eventfd.h>

enum { KEY_COUNT = 4096, KEY_BYTES = 8, COMMIT_POLL_MS = 1 };

static const char HASH_PREFIX[] = "hash:";

struct node_end {
    struct flowring_node *node;
    size_t queue_count;
    struct flowring_queue *queues[QUEUES_MAX];
};

static struct long_text describe(void) {
    return text_format("%s, with its defaults; counted once the consumer's commit has completed",
                       flowring_version());
}

static bool end_open(struct node_end *end, const struct trial_plan *plan, const struct setting_list *node,
                     const struct flowring_member *members, size_t member_count,
                     struct flowring_error *error) {
    struct setting_list settings = *node;

    if (plan_has_two_copies(plan))
        settings_set(&settings, "min-copies", "2");
    if (flowring_open_hosted(settings.items, NULL, &end->node, error) != FLOWRING_OK)
        return false;
    for (; end->queue_count < plan->queue_count; end->queue_count++)
        if (flowring_queue_open(end->node, text_format("bench-%zu", end->queue_count + 1).text,
                                plan->queue.items, &end->queues[end->queue_count], error) != FLOWRING_OK)
            return false;
    return flowring_set_members(end->node, members, member_count, error) == FLOWRING_OK;
}

static uint64_t read_counter(struct flowring_node *node, const char *name) {
    struct flowring_counter counter = {.size = sizeof counter};

    for (size_t index = 0; flowring_counter_at(node, index, &counter); index++)
        if (strcmp(counter.name, name) == 0)
            return counter.value;
    return 0;
}

static struct end_counters end_read_counters(const struct node_end *end) {
    return (struct end_counters){
        .wire_bytes_sent = read_counter(end->node, "link_bytes_sent"),
        .wire_bytes_received = read_counter(end->node, "link_bytes_received"),
        .retransmits = read_counter(end->node, "link_retransmits"),
        .copied_bytes = read_counter(end->node, "link_bytes_copied"),
        .wakeups = read_counter(end->node, "link_wakeups"),
        .lock_held_ns = read_counter(end->node, "lock_held_nanoseconds"),
    };
}

/* What a node survived may explain a figure, or a failure. */
static void print_bulletins(struct flowring_node *node) {
    struct flowring_event event = {.size = sizeof event};

    while (flowring_event_next(node, &event, 0) == FLOWRING_OK)
        if (event.kind == FLOWRING_EVENT_BULLETIN)
            complain("%s", event.message);
}

/* ---- The receiver ------------------------------------------------------------------------------- */

/* Flowfiles that were taken, and that count once the commit `ticket` has completed. */
struct uncounted {
    uint64_t flowfiles;
    uint64_t bytes;
    uint64_t ticket;
};

struct node_receiver {
    struct node_end end;
    struct flowring_session *session;
    size_t take_count;
    size_t turn;
    struct uncounted awaited;
    struct uncounted later; /* Commits complete in order, so all those since `awaited` can wait as one. */
};

static bool receiver_open(void *state, const struct trial_plan *plan, uint16_t *port,
                          struct flowring_error *error) {
    struct node_receiver *receiver = state;
    struct flowring_node_status status = {.size = sizeof status};

    receiver->take_count = plan_count_in(plan, TAKE_BYTES);
    if (!end_open(&receiver->end, plan, &plan->node, NULL, 0, error) ||
        flowring_session_create(receiver->end.node, &receiver->session, error) != FLOWRING_OK ||
        flowring_node_status_get(receiver->end.node, &status, error) != FLOWRING_OK)
        return false;
    *port = status.balance_port;
    return true;
}

static bool session_failed(const struct flowring_session *session, struct flowring_error *error) {
    return FAIL(error, false, "%s", flowring_session_error(session));
}

static bool read_pieces(struct flowring_session *session, const struct flowring_flowfile *flowfile) {
    enum flowring_status status;
    struct flowring_slice piece;

    do
        status = flowring_read(session, flowfile, &piece, FLOWRING_FOREVER);
    while (status == FLOWRING_OK);
    return status == FLOWRING_END;
}

static bool consume_taken(struct node_receiver *receiver, struct receiver_tally *tally,
                          struct flowring_error *error) {
    struct flowring_session *session = receiver->session;
    uint64_t flowfiles = 0;
    uint64_t bytes = 0;

    for (const struct flowring_flowfile *flowfile; (flowfile = flowring_next(session)) != NULL; flowfiles++) {
        uint64_t sent_ns = stamp_read_ns(flowfile->content);
        bytes += flowfile->size;
        if (flowfile->size > flowfile->content.size && !read_pieces(session, flowfile))
            return session_failed(session, error);
        if (sent_ns != 0 && !tally_sample(tally, sent_ns, error))
            return false;
    }
    receiver->later.flowfiles += flowfiles;
    receiver->later.bytes += bytes;
    return flowring_commit_async(session, &receiver->later.ticket, FLOWRING_FOREVER) == FLOWRING_OK ||
           session_failed(session, error);
}

static bool count_committed(struct node_receiver *receiver, struct receiver_tally *tally,
                            struct flowring_error *error) {
    while (receiver->awaited.flowfiles + receiver->later.flowfiles > 0) {
        if (receiver->awaited.flowfiles > 0) {
            enum flowring_status status = flowring_await(receiver->session, receiver->awaited.ticket, 0);
            if (status != FLOWRING_OK)
                return status == FLOWRING_AGAIN || session_failed(receiver->session, error);
            tally_add(tally, receiver->awaited.flowfiles, receiver->awaited.bytes);
        }
        receiver->awaited = receiver->later;
        receiver->later = (struct uncounted){0};
    }
    return true;
}

/* Tries each queue once, going on from the last, and then waits until any is worth trying again. */
static enum flowring_status take_from_any(struct node_receiver *receiver, int timeout_ms) {
    const struct node_end *end = &receiver->end;
    struct pollfd notifier = {.fd = flowring_session_fd(receiver->session), .events = POLLIN};
    enum flowring_status status = FLOWRING_AGAIN;

    for (size_t tries = 0; status == FLOWRING_AGAIN && tries < end->queue_count; tries++)
        status = flowring_take(receiver->session, end->queues[receiver->turn++ % end->queue_count],
                               receiver->take_count, 0);
    /* If either fails, the next sweep only comes sooner. */
    if (status == FLOWRING_AGAIN && poll(&notifier, 1, timeout_ms) > 0)
        eventfd_read(notifier.fd, &(eventfd_t){0});
    return status;
}

/* It never blocks on a commit, which would add the wait to the latency of the next flowfile. */
static bool receive(void *state, struct receiver_tally *tally, struct flowring_error *error) {
    struct node_receiver *receiver = state;
    int timeout_ms = receiver->awaited.flowfiles > 0 ? COMMIT_POLL_MS : TICK_MS;
    enum flowring_status status =
        receiver->end.queue_count > 1
            ? take_from_any(receiver, timeout_ms)
            : flowring_take(receiver->session, receiver->end.queues[0], receiver->take_count, timeout_ms);

    if (status < 0)
        return session_failed(receiver->session, error);
    return (status != FLOWRING_OK || consume_taken(receiver, tally, error)) &&
           count_committed(receiver, tally, error);
}

static struct end_counters receiver_counters(void *state) {
    const struct node_receiver *receiver = state;

    return end_read_counters(&receiver->end);
}

static struct flowring_node *receiver_node(void *state) {
    const struct node_receiver *receiver = state;

    return receiver->end.node;
}

static void receiver_close(void *state) {
    struct node_receiver *receiver = state;

    flowring_session_destroy(receiver->session);
    flowring_close(receiver->end.node);
}

/* ---- The sender --------------------------------------------------------------------------------- */

struct node_sender {
    struct node_end end;
    const char *key_name; /* The attribute that the strategy hashes, or NULL. */
    char keys[KEY_COUNT][KEY_BYTES + 1];
};

static bool sender_is_linked(void *state, struct flowring_error *why_not) {
    const struct node_sender *sender = state;
    struct flowring_member_status member = {.size = sizeof member};

    print_bulletins(sender->end.node);
    for (size_t index = 0; flowring_member_status_at(sender->end.node, index, &member); index++)
        if (!member.reachable)
            return FAIL(why_not, false, "no link to %s came up; give both ends the same --tls and --link",
                        member.id);
    return true;
}

static bool sender_open(void *state, const struct trial_plan *plan,
                        const struct receiver_address *destinations, struct flowring_error *error) {
    struct node_sender *sender = state;
    struct flowring_member members[RECEIVERS_MAX];
    struct setting_list node = plan->node;
    const char *strategy = settings_get(&plan->queue, "strategy");

    if (starts_with(strategy, HASH_PREFIX))
        sender->key_name = strategy + strlen(HASH_PREFIX);
    for (unsigned index = 0; index < KEY_COUNT; index++)
        snprintf(sender->keys[index], sizeof sender->keys[index], "key-%04u", index);
    for (size_t index = 0; index < plan->receiver_count; index++)
        members[index] = (struct flowring_member){.size = sizeof *members,
                                                  .id = destinations[index].id,
                                                  .host = destinations[index].address.host,
                                                  .balance_port = destinations[index].address.port};
    settings_set(&node, "id", SENDER_ID);
    settings_set(&node, "send-only", "true");
    settings_set(&node, "balance-port", "0");
    return end_open(&sender->end, plan, &node, members, (size_t)plan->receiver_count, error);
}

static bool put_bursts(const struct node_sender *sender, struct flowring_session *session,
                       struct feed *feed) {
    size_t key_count = sender->key_name != NULL;
    struct flowring_attribute key = {flowring_text(key_count > 0 ? sender->key_name : ""), {NULL, KEY_BYTES}};

    for (size_t count, turn = 0; (count = feed_wait(feed)) > 0; turn++) {
        struct flowring_queue *queue = sender->end.queues[turn % sender->end.queue_count];
        for (; count > 0; count--) {
            key.value.data = sender->keys[feed->sent % KEY_COUNT];
            if (flowring_put(session, queue, &key, key_count, feed_next(feed), FLOWRING_FOREVER) !=
                FLOWRING_OK)
                return false;
        }
        if (flowring_commit_async(session, NULL, FLOWRING_FOREVER) != FLOWRING_OK)
            return false;
    }
    return flowring_commit(session, FLOWRING_FOREVER) == FLOWRING_OK;
}

static bool send_feed(void *state, struct feed *feed, struct flowring_error *error) {
    const struct node_sender *sender = state;
    struct flowring_session *session;

    if (flowring_session_create(sender->end.node, &session, error) != FLOWRING_OK)
        return false;
    bool sent = put_bursts(sender, session, feed) || session_failed(session, error);
    flowring_session_destroy(session);
    return sent;
}

static void sender_abort(void *state) {
    const struct node_sender *sender = state;

    print_bulletins(sender->end.node);
    flowring_shutdown(sender->end.node);
}

static bool has_heard_every_ack(const struct node_end *end) {
    struct flowring_queue_status status = {.size = sizeof status};

    for (size_t index = 0; index < end->queue_count && status.outbound_count == 0; index++)
        flowring_queue_status_get(end->queues[index], &status);
    return status.outbound_count == 0;
}

/* A consumer can have a flowfile before the sender has counted the bytes that carried it. */
static void sender_settle(void *state) {
    const struct node_sender *sender = state;

    for (uint64_t end_ns = monotonic_ns() + STALL_TIMEOUT_NS;
         !has_heard_every_ack(&sender->end) && monotonic_ns() < end_ns;)
        if (!poll_until(NULL, 0, monotonic_ns() + MILLISECOND_NS, NULL))
            break;
}

static struct end_counters sender_counters(void *state) {
    const struct node_sender *sender = state;

    return end_read_counters(&sender->end);
}

static struct flowring_node *sender_node(void *state) {
    const struct node_sender *sender = state;

    return sender->end.node;
}

static void sender_close(void *state) {
    const struct node_sender *sender = state;

    if (sender->end.node != NULL)
        print_bulletins(sender->end.node);
    flowring_close(sender->end.node);
}

const struct bench_peer peer_flowring = {
    .name = "flowring",
    .describe = describe,
    .receiver_size = sizeof(struct node_receiver),
    .receiver_open = receiver_open,
    .receive = receive,
    .receiver_counters = receiver_counters,
    .receiver_node = receiver_node,
    .receiver_close = receiver_close,
    .sender_size = sizeof(struct node_sender),
    .sender_open = sender_open,
    .sender_is_linked = sender_is_linked,
    .send = send_feed,
    .sender_abort = sender_abort,
    .sender_settle = sender_settle,
    .sender_counters = sender_counters,
    .sender_node = sender_node,
    .sender_close = sender_close,
};
