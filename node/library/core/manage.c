/* What a host may ask of the coordinator. */
#include "node/library/core/membership.h"
#include "node/library/core/sized.h"

#include <stdlib.h>

enum { RECORD_TIMEOUT_MS = 500 };

static bool is_recorded(const struct condition *condition) {
    return ((const struct agent *)condition->subject)->recorded_serial >= condition->number;
}

/* Takes over the request's body. */
static enum flowring_status ask(struct flowring_node *node, struct cluster_request *request, int timeout_ms,
                                struct flowring_error *outcome) {
    struct membership *membership = node->membership;
    enum flowring_status status;
    if (membership == NULL) {
        status = FAIL(outcome, FLOWRING_INVALID,
                      "this node has no coordinator; open it with cluster-dir or zookeeper");
    } else if (request->body.failed) {
        status = FAIL_NO_MEMORY(outcome);
    } else {
        struct agent *agent = &membership->cluster.agent;
        monitor_lock(&membership->monitor);
        agent_ask(&membership->cluster, request);
        status =
            monitor_await(&membership->monitor, (struct condition){flag_is_set, &request->is_answered, 0},
                          &(struct timeout){timeout_ms, 0}, NULL, outcome);
        list_remove(&request->entry);
        /* Once recorded here, the change outlasts even a loss of all nodes and of the provider's data. */
        if (status == FLOWRING_OK && request->status == FLOWRING_OK)
            (void)monitor_await(&membership->monitor,
                                (struct condition){is_recorded, agent, agent->roster.serial},
                                &(struct timeout){RECORD_TIMEOUT_MS, 0}, NULL, NULL);
        monitor_unlock(&membership->monitor);

        if (status == FLOWRING_OK)
            status = FAIL(outcome, request->status, "%s", request->outcome.message);
        else if (status == FLOWRING_AGAIN)
            error_write(
                outcome, "%s",
                request->is_sent
                    ? "the coordinator has not answered; see in the status whether the change was made"
                    : "this node is out of touch with the coordinator, so nothing was changed; the status "
                      "says why");
        node_lock(node);
        membership_exchange(node); /* So that the status already shows the effect. */
        node_unlock(node);
    }
    encoder_fini(&request->body);
    return status;
}

enum flowring_status flowring_member_act(struct flowring_node *node, const char *id,
                                         enum flowring_action action, int timeout_ms,
                                         struct flowring_error *outcome) {
    if (node_is_inherited(node))
        return refuse_inherited(outcome);
    if (id == NULL || !name_is_valid(id))
        return FAIL(outcome, FLOWRING_INVALID, "that is not the id of a member; the status lists them");
    struct cluster_request request = {.kind = MESSAGE_ACTION};
    encode_number(&request.body, action);
    encode_name(&request.body, id);
    return ask(node, &request, timeout_ms, outcome);
}

static const struct roster *lock_roster(struct flowring_node *node) {
    static const struct roster none;
    if (node->membership == NULL)
        return &none;
    monitor_lock(&node->membership->monitor);
    return &node->membership->cluster.agent.roster;
}

static void unlock_roster(struct flowring_node *node) {
    if (node->membership != NULL)
        monitor_unlock_unchanged(&node->membership->monitor);
}

enum flowring_status flowring_pause(struct flowring_node *node, const char *name, bool is_paused,
                                    int timeout_ms, struct flowring_error *outcome) {
    if (node_is_inherited(node))
        return refuse_inherited(outcome);
    enum flowring_status status = name_check(name, "a processor's name", outcome);
    const struct roster *roster = lock_roster(node);
    ARRAY_EACH (row, &roster->rows)
        if (status == FLOWRING_OK && is_paused && row->level == 0)
            status = FAIL(outcome, FLOWRING_INVALID,
                          "%s runs release 0.1.0, which cannot pause; upgrade it first", row->member.id);
    unlock_roster(node);
    if (status != FLOWRING_OK)
        return status;
    struct cluster_request request = {.kind = MESSAGE_PAUSE};
    encode_number(&request.body, is_paused);
    encode_name(&request.body, name);
    return ask(node, &request, timeout_ms, outcome);
}

bool flowring_paused_at(struct flowring_node *node, size_t index, char name[FLOWRING_NAME_BYTES_MAX + 1]) {
    if (node_is_inherited(node))
        return false;
    bool exists = roster_paused_at(lock_roster(node), index, name);
    unlock_roster(node);
    return exists;
}

bool flowring_is_paused(struct flowring_node *node, const char *name) {
    if (node_is_inherited(node))
        return false;
    bool is_paused = roster_is_paused(lock_roster(node), name);
    unlock_roster(node);
    return is_paused;
}

static int by_pointed_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static enum flowring_status encode_sorted(struct encoder *out, const char *const *names,
                                          struct flowring_error *error) {
    size_t count = 0;
    for (; names != NULL && names[count] != NULL; count++)
        if (count == QUEUE_COUNT_MAX || !name_is_valid(names[count]))
            return FAIL(error, FLOWRING_INVALID, "a flow names at most %d queues, each in 1 to %d bytes",
                        QUEUE_COUNT_MAX, FLOWRING_NAME_BYTES_MAX);
    const char **sorted = calloc(count + 1, sizeof *sorted);
    if (sorted == NULL)
        return FAIL_NO_MEMORY(error);
    bytes_copy((uint8_t *)sorted, (struct flowring_slice){names, count * sizeof *sorted});
    qsort(sorted, count, sizeof *sorted, by_pointed_name);
    for (size_t i = 0; i < count; i++)
        encode_name(out, sorted[i]);
    free(sorted);
    return FLOWRING_OK;
}

enum flowring_status flowring_flow_apply(struct flowring_node *node,
                                         const struct flowring_flow_change *change, int timeout_ms,
                                         struct flowring_error *outcome) {
    if (node_is_inherited(node))
        return refuse_inherited(outcome);
    struct flowring_flow_change wanted = {.size = sizeof wanted};
    sized_copy(&wanted, change);
    if (change->size < SIZE_THROUGH(struct flowring_flow_change, replaces_version))
        return FAIL(outcome, FLOWRING_INVALID,
                    "set the change's size to sizeof(struct flowring_flow_change)");
    if (wanted.flow.size > (size_t)FLOWRING_FLOW_BYTES_MAX)
        return FAIL(outcome, FLOWRING_TOO_LARGE, "a flow takes at most %d KiB",
                    FLOWRING_FLOW_BYTES_MAX / 1024);
    struct encoder queues = {0};
    enum flowring_status status = encode_sorted(&queues, wanted.queues, outcome);
    if (status != FLOWRING_OK)
        return status;

    struct cluster_request request = {.kind = MESSAGE_PROPOSAL};
    encode_number(&request.body, wanted.replaces_version);
    encode_number(&request.body, wanted.force);
    encode_slice(&request.body, encoder_slice(&queues));
    encode_slice(&request.body, wanted.flow);
    request.body.failed |= queues.failed;
    encoder_fini(&queues);
    return ask(node, &request, timeout_ms, outcome);
}

enum flowring_status flowring_flow_get(struct flowring_node *node, char **flow, size_t *size,
                                       uint64_t *version) {
    if (node_is_inherited(node))
        return FLOWRING_CLOSED;
    if (node->membership == NULL)
        return FLOWRING_AGAIN;
    const struct agent *agent = &node->membership->cluster.agent;
    monitor_lock(&node->membership->monitor);
    const struct buffer *bytes = agent->flow.bytes;
    enum flowring_status status = bytes == NULL                               ? FLOWRING_AGAIN
                                  : (*flow = malloc(bytes->size + 1)) == NULL ? FLOWRING_NO_MEMORY
                                                                              : FLOWRING_OK;
    if (status == FLOWRING_OK) {
        *bytes_copy((uint8_t *)*flow, buffer_slice(bytes)) = '\0';
        *size = bytes->size;
        *version = agent->flow_version;
    }
    monitor_unlock(&node->membership->monitor);
    return status;
}
