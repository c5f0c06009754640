/* Runs errands. Those of other members wait for the disk, so they have a thread of their own. */
#include "node/library/errand/internal.h"
#include "transport/io/linux.h"

static bool may_use_store(const struct condition *condition) {
    const struct flowring_node *node = condition->subject;
    bool is_admitted = node->kind != NODE_ELECTED || node->balancer.peers != NULL;
    return is_admitted && !node->store.journal.gate.is_held &&
           linux_now_ns() < node->store.journal.gate.lease_end_ns;
}

enum flowring_status errand_check(struct flowring_node *node, struct flowring_error *error) {
    enum flowring_status status = monitor_check(&node->monitor, error);
    if (status == FLOWRING_OK && !may_use_store(&(struct condition){.subject = node}))
        return FAIL(error, FLOWRING_AGAIN, "it cannot use its data just now; the status says why");
    return status;
}

enum flowring_status errand_check_patience(struct flowring_node *node, const struct errand *errand,
                                           uint64_t since_ns, struct flowring_error *error) {
    if (node->errands.thread.must_stop)
        return FAIL(error, FLOWRING_AGAIN, "it is stopping");
    if (linux_now_ns() - since_ns > errand->patience_ms * MILLISECOND_NS)
        return FAIL(error, FLOWRING_AGAIN, "its disk or its second copy does not keep up");
    return FLOWRING_OK;
}

enum flowring_status errand_await_disk(struct flowring_node *node, const struct errand *errand,
                                       struct condition condition, struct flowring_error *error) {
    for (uint64_t since_ns = linux_now_ns();;) {
        enum flowring_status status =
            monitor_await(&node->monitor, condition, &(struct timeout){ERRAND_CHECK_MS, 0}, NULL, error);
        if (status != FLOWRING_AGAIN ||
            (status = errand_check_patience(node, errand, since_ns, error)) != FLOWRING_OK)
            return status;
    }
}

enum flowring_status errand_await_safety(struct flowring_node *node, const struct errand *errand,
                                         struct flowring_error *error) {
    return errand_await_disk(node, errand, condition_of_safety(&node->store, node->store.journal.appended),
                             error);
}

void errand_run(struct flowring_node *node, const struct errand *errand, struct answer *answer) {
    static enum flowring_status (*const runners[])(struct flowring_node *, const struct errand *,
                                                   struct answer *) = {
        [ERRAND_LIST] = errand_walk,   [ERRAND_READ] = errand_read, [ERRAND_DROP] = errand_walk,
        [ERRAND_PURGE] = errand_purge, [ERRAND_MOVE] = errand_move,
    };
    /* Others see a member as connected a moment before it may use its store. If it still may not, the runner
     * says so. */
    node_lock(node);
    (void)errand_await_disk(node, errand, (struct condition){may_use_store, node, 0}, &answer->error);
    struct store_queue *queue = index_find(&node->store.queue_index, errand->queue, by_name);
    if (queue != NULL && errand->kind > ERRAND_READ) /* No consumer holds those, so they are not left. */
        store_end_delays(&node->store, queue);
    node_unlock(node);
    answer->status = runners[errand->kind](node, errand, answer);
    if (answer->payload.failed)
        answer->status = FAIL_NO_MEMORY(&answer->error);
    if (answer->change.done_count == 0 || answer->status == FLOWRING_AGAIN)
        return;

    /* What is reported as done must stay so. */
    struct flowring_error error;
    node_lock(node);
    enum flowring_status status = errand_await_safety(node, errand, &error);
    node_unlock(node);
    if (status != FLOWRING_OK)
        answer->status = FAIL(&answer->error, status, "%s", error.message);
}

void errand_send(struct flowring_node *node, const char *member_id, const struct encoder *body) {
    struct relayed_message relayed = {.body = encoder_slice(body)};
    name_copy(relayed.node_id, member_id);
    if (!body->failed)
        relay_queue_add(&node->sources.outgoing, &relayed);
    runtime_wake(&node->runtime);
}

static void serve(struct flowring_node *node, const struct relayed_message *relayed) {
    struct decoder body = decoder_of(relayed->body);
    struct answer answer = {.status = FLOWRING_OK};
    struct encoder reply = {0};
    struct errand errand;
    decode_number(&body);
    uint64_t number = decode_number(&body);
    if (errand_decode(&body, &errand))
        errand_run(node, &errand, &answer);
    else
        answer.status = FAIL(&answer.error, FLOWRING_INVALID, "it does not know that request; upgrade it");
    answer_encode(&reply, number, &answer);
    node_lock(node);
    errand_send(node, relayed->node_id, &reply);
    node_unlock(node);
    encoder_fini(&reply);
    encoder_fini(&answer.payload);
}

static bool has_work(const struct condition *condition) {
    const struct errands *errands = condition->subject;
    return errands->inbox.size > 0 || errands->thread.must_stop;
}

/* One at a time, so that a stop waits for one at most. */
static void *run(void *argument) {
    struct flowring_node *node = argument;
    struct errands *errands = &node->errands;
    struct relayed_message relayed;
    node_lock(node);
    while (!errands->thread.must_stop) {
        struct encoder inbox = errands->inbox;
        errands->inbox = (struct encoder){0};
        for (struct decoder rest = decoder_of(encoder_slice(&inbox));
             !errands->thread.must_stop && relayed_decode(&rest, &relayed);) {
            node_unlock(node);
            serve(node, &relayed);
            node_lock(node);
        }
        encoder_fini(&inbox);
        monitor_sleep(&node->monitor, (struct condition){has_work, errands, 0}, NEVER);
    }
    node_unlock(node);
    return NULL;
}

static void hear_answer(struct errands *errands, struct decoder *body) {
    uint64_t number = decode_number(body);
    LIST_EACH (asker, &errands->askers, struct asker, entry) {
        if (asker->number == number && !asker->is_answered) {
            answer_decode(body, asker->answer);
            asker->is_answered = true;
        }
    }
}

/* Without a thread the errand is dropped, like any relayed message. */
bool errands_hear(struct flowring_node *node, const struct relayed_message *relayed) {
    struct errands *errands = &node->errands;
    struct decoder body = decoder_of(relayed->body);
    uint64_t kind = decode_number(&body);
    if (kind == RELAYED_ANSWER)
        hear_answer(errands, &body);
    if (kind == RELAYED_ERRAND && !errands->thread.must_stop &&
        (errands->thread.is_started ||
         thread_start(&errands->thread, run, node, "flowring-errand", NULL) == FLOWRING_OK))
        relay_queue_add(&errands->inbox, relayed);
    return kind == RELAYED_ANSWER || kind == RELAYED_ERRAND;
}

void errands_stop(struct flowring_node *node) {
    node_lock(node);
    node->errands.thread.must_stop = true;
    node_unlock(node);
    thread_stop(&node->errands.thread, &node->monitor);
}
