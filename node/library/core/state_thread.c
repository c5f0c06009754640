/* The thread for blocking work: the sources' provider calls, and writing the flow and the cluster record. */
#include "node/library/core/membership.h"
#include "transport/base/threads.h"
#include "transport/io/linux.h"

void node_run_provider_call(struct flowring_node *node, struct provider_call *call) {
    if (node->membership != NULL) {
        election_run_call(node->membership, call);
        return;
    }
    mutex_lock(&node->state_thread.provider_lock);
    provider_call_run(call, &node->election.state[FLOWRING_PRIMARY]);
    mutex_unlock(&node->state_thread.provider_lock);
}

static bool run_call(struct flowring_node *node) {
    struct provider_call call;
    if (!provider_call_start(&node->sources, linux_now_ns(), &call))
        return false;
    node_unlock(node);
    node_run_provider_call(node, &call);
    node_lock(node);

    /* What was read is judged by the roster, so that must be no older than the reading. */
    if (node->membership != NULL && call.kind == CALL_READ)
        membership_exchange(node);
    provider_call_finish(&call, linux_now_ns());
    node->state_thread.call_failed = call.status != FLOWRING_OK || call.source->is_in_doubt;
    return true;
}

static void run_task(struct flowring_node *node) {
    struct membership *membership = node->membership;
    struct cluster_task task;
    node_unlock(node);
    monitor_lock(&membership->monitor);
    bool has_started = task_start(&membership->cluster, ON_DISK, &task);
    monitor_unlock(&membership->monitor);
    if (has_started)
        task_run(&task, NULL, &membership->directory);
    node_lock(node);

    /* First, so that the heartbeat which reports a new flow also says which queues hold flowfiles now. */
    membership_exchange(node);
    monitor_lock(&membership->monitor);
    if (has_started)
        task_finish(&membership->cluster, &task);
    node->state_thread.has_task = task_due(&membership->cluster, ON_DISK) != TASK_NONE;
    monitor_unlock(&membership->monitor);
}

static bool is_over(const struct flowring_node *node) {
    return node->state_thread.thread.must_stop || node->runtime.failure != FLOWRING_OK;
}

static uint64_t next_call_ns(const struct flowring_node *node) {
    return MIN(provider_call_due_ns(&node->sources), peeks_due_ns(node));
}

static bool has_work_before(const struct condition *condition) {
    const struct flowring_node *node = condition->subject;
    return is_over(node) || node->state_thread.has_task || next_call_ns(node) < condition->number;
}

static void *run(void *argument) {
    struct flowring_node *node = argument;
    node_lock(node);
    while (!is_over(node)) {
        if (node->state_thread.has_task)
            run_task(node);
        bool has_peeked = peeks_run_next(node);
        if (run_call(node) || has_peeked)
            continue;
        uint64_t deadline_ns = next_call_ns(node);
        monitor_sleep(&node->monitor, (struct condition){has_work_before, node, deadline_ns}, deadline_ns);
    }
    /* A failed node reports that, so that its roles go to others. Any other writes its last file. */
    if (node->membership != NULL)
        (node->runtime.failure != FLOWRING_OK ? membership_exchange : run_task)(node);
    node_unlock(node);
    return NULL;
}

enum flowring_status state_thread_start(struct flowring_node *node, struct flowring_error *error) {
    return thread_start(&node->state_thread.thread, run, node, "flowring-state", error);
}

/* What is left undecided is settled at the next start. */
static bool is_drained(const struct condition *condition) {
    const struct flowring_node *node = condition->subject;
    return sources_are_settled(&node->sources) || !node->sources.cluster.is_known ||
           node->state_thread.call_failed || node->store.journal.writer.is_refused ||
           copies_are_stalled(node) || is_over(node);
}

void state_thread_drain(struct flowring_node *node) {
    if (!node->state_thread.thread.is_started)
        return;
    node_lock(node);
    monitor_sleep(&node->monitor, (struct condition){is_drained, node, 0}, NEVER);
    node_unlock(node);
}
