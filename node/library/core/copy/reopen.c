/*
 * Replaces a held store under a node that is open. Nothing of such a store has been safe, so no session has
 * taken, put or read anything, and only the queues' handles and the sources point into it.
 */
#include "node/library/core/membership.h"

/* ---- Queues ---- */

static void detach_handle(const void *entry, VISIT visit, void *store) {
    if (visit == postorder || visit == leaf)
        (*(struct flowring_queue *const *)entry)->balanced.stored = &((struct store *)store)->no_queue;
}

static void detach_queues(struct flowring_node *node, struct list *open) {
    list_init(open);
    LIST_EACH_SAFE (queue, &node->balancer.queues, struct queue, entry) {
        queue_fini(queue);
        list_append(open, &queue->entry);
    }
    twalk_r(node->queues.root, detach_handle, &node->store);
}

static void reopen_queues(struct flowring_node *node, struct list *open) {
    LIST_EACH_SAFE (queue, open, struct queue, entry) {
        struct queue_config config = queue->config;
        list_remove(&queue->entry);
        if (node->runtime.failure == FLOWRING_OK)
            (void)node_open_queue(node, CONTAINER_OF(queue, struct flowring_queue, balanced)->name, &config);
    }
}

/* ---- Local state, for a store that starts empty. Its values may be ahead of what the cluster knew. ---- */

static void save_local_state(const struct store *store, struct encoder *saved) {
    for (struct state_key key = {{STATE_LOCAL}}; store_state_next(store, &key);) {
        encode_slice(saved, flowring_text(key.text));
        encode_slice(saved, store_state(store, key.text));
    }
}

static void restore_local_state(struct store *store, const struct encoder *saved) {
    uint64_t transaction = store_next_number(store);
    struct state_key key;
    if (saved->failed)
        runtime_fail_no_memory(store->runtime);
    for (struct decoder values = decoder_of(encoder_slice(saved)); values.left > 0;) {
        decode_text(&values, key.text, sizeof key.text);
        store_add_state(store, transaction, key.text, decode_slice(&values), true);
    }
    store_commit(store, transaction);
}

/* ---- The whole ---- */

static int move_files(struct flowring_node *node, enum replacement replacement, bool has_past) {
    struct io *io = node->runtime.io;
    const char *directory = node->copies.directory;
    bool may_be_old = replacement == REPLACE_ALL && node->copies.view.is_plan_unsure;
    int result = may_be_old ? journal_raise_doubt(io, directory) : 0;
    if (result >= 0 && replacement != REPLACE_END)
        result = has_past ? journal_set_aside(io, directory) : journal_remove(io, directory);
    return result < 0 || replacement == REPLACE_BY_EMPTY ? result : journal_take_incoming(io, directory);
}

static void announce_store(struct flowring_node *node) {
    struct membership *membership = node->membership;
    node->network.context.config.store_id = node->store.journal.store_id;
    if (membership == NULL) { /* What is in doubt decides which links there are. */
        node_hear_members(node, node->copies.members.items, node->copies.members.count, node->balancer.state);
        return;
    }
    progress_init(&membership->progress, &node->sources, false);
    monitor_lock(&membership->monitor);
    if (!id_equal(membership->cluster.config.link.store_id, node->store.journal.store_id))
        cluster_change_store(&membership->cluster, node->store.journal.store_id);
    monitor_unlock(&membership->monitor);
    membership_call_for_exchange(membership);
}

bool node_replace_store(struct flowring_node *node, enum replacement replacement) {
    struct store *store = &node->store;
    struct runtime *runtime = &node->runtime;
    struct flowring_error error;
    struct encoder saved = {0};
    struct list open;
    bool has_past = store->opened_number > 0 || store_is_damaged(store);

    ASSERT(store->journal.gate.is_held);
    if (replacement == REPLACE_BY_EMPTY)
        save_local_state(store, &saved);
    memcpy(node->copies.directory, store->journal.custody.directory, sizeof node->copies.directory);
    runtime->counters.flowfiles_lost = 0;
    detach_queues(node, &open);
    store_close(store);

    int result = move_files(node, replacement, has_past);
    if (result < 0)
        runtime_fail(runtime,
                     FAIL_SYSTEM(&error, -result, "cannot replace the journal in %s", node->config.data_dir),
                     &error);
    enum flowring_status status = node_open_store(node, &error);
    if (status != FLOWRING_OK)
        runtime_fail(runtime, status, &error);
    store->journal.gate = (struct gate){.is_held = true};
    if (replacement == REPLACE_BY_EMPTY)
        restore_local_state(store, &saved);
    encoder_fini(&saved);

    sources_start_over(&node->sources);
    reopen_queues(node, &open);
    announce_store(node);
    if (runtime->failure == FLOWRING_OK)
        copies_heed_doubt(node);
    runtime->now_ns = runtime->io->system->now_ns(runtime->io);
    runtime_wake(runtime);
    return runtime->failure == FLOWRING_OK;
}
