#include "node/library/core/node.h"
#include "transport/io/linux.h"

struct peek *peek_ask(struct flowring_node *node, const char *key, uint64_t due_ns) {
    struct peek *peek = calloc(1, sizeof *peek);
    if (peek == NULL)
        return NULL;
    name_copy(peek->key, key);
    peek->due_ns = due_ns;
    peek->call =
        (struct provider_call){.key = peek->key, .kind = CALL_READ, .error = {"the provider gave no reason"}};
    list_append(&node->state_thread.peeks, &peek->entry);
    return peek;
}

void peek_abandon(struct peek *peek) {
    if (peek == NULL)
        return;
    if (peek->stage == PEEK_RUNNING) {
        peek->stage = PEEK_ABANDONED;
        return;
    }
    list_remove(&peek->entry);
    encoder_fini(&peek->call.bytes);
    free(peek);
}

/* A provider that has lost data is behind what the members remember, until the primary restores it. */
enum flowring_status peek_value(const struct flowring_node *node, const struct peek *peek,
                                struct flowring_slice *value, struct flowring_error *error) {
    const struct store *store = &node->store;
    struct ledger read;
    struct ledger remembered;
    if (peek->call.status != FLOWRING_OK)
        return FAIL(error, peek->call.status, "cannot read the cluster state \"%s\": %.200s", peek->key,
                    peek->call.error.message);
    enum flowring_status status = ledger_parse(encoder_slice(&peek->call.bytes), &read, error);
    if (status != FLOWRING_OK)
        return status;
    if (ledger_parse(store_state(store, state_key_of(STATE_LEDGER, peek->key).text), &remembered, NULL) ==
            FLOWRING_OK &&
        remembered.serial > read.serial)
        *value = remembered.value;
    else if (peek->call.version == 0) /* As a first write would have it. */
        *value = store_state(store, state_key_of(STATE_CLUSTER, peek->key).text);
    else
        *value = read.value;
    return FLOWRING_OK;
}

static struct peek *soonest(const struct flowring_node *node) {
    struct peek *next = NULL;
    if (node->sources.cluster.is_known && !node->store.journal.gate.is_held)
        LIST_EACH (peek, &node->state_thread.peeks, struct peek, entry)
            if (next == NULL || peek->due_ns < next->due_ns)
                next = peek;
    return next;
}

uint64_t peeks_due_ns(const struct flowring_node *node) {
    const struct peek *peek = soonest(node);
    return peek != NULL ? peek->due_ns : NEVER;
}

bool peeks_run_next(struct flowring_node *node) {
    struct peek *peek = soonest(node);
    if (peek == NULL || peek->due_ns > linux_now_ns())
        return false;
    list_remove(&peek->entry);
    peek->stage = PEEK_RUNNING;
    node_unlock(node);
    node_run_provider_call(node, &peek->call);
    node_lock(node);
    bool is_abandoned = peek->stage == PEEK_ABANDONED;
    peek->stage = PEEK_ANSWERED;
    if (is_abandoned)
        peek_abandon(peek);
    return true;
}
