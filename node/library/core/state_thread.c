/* The thread that does the data path's blocking work: sources' errands, and the cluster's files on the disk.
 */
#include "node/library/core/seat.h"
#include "transport/io/linux.h"

static bool run_errand(struct flowring_node *node) {
    struct errand errand;
    if (!errand_start(&node->sources, linux_now_ns(), &errand))
        return false;
    node_unlock(node);
    election_borrow_provider(node->seat);
    errand_run(&errand, &node->election.state[FLOWRING_PRIMARY]);
    election_return_provider(node->seat);
    node_lock(node);

    /* What was read is judged by the roster, so that must be no older than the reading. */
    if (node->seat != NULL && errand.kind == ERRAND_READ)
        seat_exchange(node);
    errand_finish(&errand, linux_now_ns());
    node->errand_failed = errand.status != FLOWRING_OK || errand.source->is_in_doubt;
    return true;
}

static void run_chore(struct flowring_node *node) {
    struct seat *seat = node->seat;
    struct chore chore;
    node_unlock(node);
    monitor_lock(&seat->monitor);
    bool has_started = chore_start(&seat->cluster, ON_DISK, &chore);
    monitor_unlock(&seat->monitor);
    if (has_started)
        chore_run(&chore, NULL, &seat->directory);
    node_lock(node);

    /* First, so that the heartbeat which reports a new flow also says which queues hold flowfiles now. */
    seat_exchange(node);
    monitor_lock(&seat->monitor);
    if (has_started)
        chore_finish(&seat->cluster, &chore);
    node->has_chore = chore_due(&seat->cluster, ON_DISK) != CHORE_NONE;
    monitor_unlock(&seat->monitor);
}

static bool is_over(const struct flowring_node *node) {
    return node->state_thread.must_stop || node->runtime.failure != FLOWRING_OK;
}

static bool has_work_before(const struct wish *wish) {
    const struct flowring_node *node = wish->subject;
    return is_over(node) || node->has_chore || errand_due_ns(&node->sources) < wish->number;
}

static void *run(void *argument) {
    struct flowring_node *node = argument;
    node_lock(node);
    while (!is_over(node)) {
        if (node->has_chore)
            run_chore(node);
        if (run_errand(node))
            continue;
        uint64_t deadline_ns = errand_due_ns(&node->sources);
        monitor_sleep(&node->monitor, (struct wish){has_work_before, node, deadline_ns}, deadline_ns);
    }
    /* A node that has failed stands no more, so its roles go to nodes that work. */
    if (node->seat != NULL)
        (node->runtime.failure != FLOWRING_OK ? seat_exchange : run_chore)(node);
    node_unlock(node);
    return NULL;
}

enum flowring_status state_thread_start(struct flowring_node *node, struct flowring_error *error) {
    return thread_start(&node->state_thread, run, node, "flowring-state", error);
}

/* What is left undecided is settled at the next start. */
static bool is_drained(const struct wish *wish) {
    const struct flowring_node *node = wish->subject;
    return sources_are_settled(&node->sources) || !node->sources.cluster.is_known || node->errand_failed ||
           node->store.journal.write_refused || is_over(node);
}

void state_thread_drain(struct flowring_node *node) {
    if (!node->state_thread.is_started)
        return;
    node_lock(node);
    monitor_sleep(&node->monitor, (struct wish){is_drained, node, 0}, NEVER);
    node_unlock(node);
}
