/* A node that takes itself out of its cluster, by the steps that an operator would order. */
#include "node/library/core/membership.h"
#include "transport/io/linux.h"

enum { PAUSE_MS = 20, ORDER_TIMEOUT_MS_MIN = 200, ORDER_TIMEOUT_MS_MAX = 5000 };

static bool holds_nothing(struct flowring_node *node) {
    node_lock(node);
    bool is_empty = store_held(&node->store).count == 0 && list_is_empty(&node->store.transactions);
    monitor_unlock_unchanged(&node->monitor);
    return is_empty;
}

/* A refusal may pass, as when another node connects, so it only says what the node waits for. */
static void take_step(struct flowring_node *node, const struct flowring_node_status *status, int timeout_ms,
                      struct flowring_error *wait) {
    const char *id = node->config.id;
    if (status->state == FLOWRING_OFFLOADED) {
        (void)flowring_member_act(node, id, FLOWRING_ACTION_REMOVE, timeout_ms, wait);
    } else if (status->state == FLOWRING_OFFLOADING) {
        node_lock(node);
        if (balancer_is_offloaded(&node->balancer, wait))
            error_write(wait, "waiting for the coordinator to end the offload");
        monitor_unlock_unchanged(&node->monitor);
    } else if (status->state == FLOWRING_CONNECTING) {
        error_write(wait, "this node has yet to join: %.400s", status->trouble);
    } else if (flowring_member_act(node, id, FLOWRING_ACTION_OFFLOAD, timeout_ms, wait) == FLOWRING_INVALID &&
               holds_nothing(node)) {
        (void)flowring_member_act(node, id, FLOWRING_ACTION_FORCE_OFFLOAD, timeout_ms, wait);
    }
}

static bool has_other_state(const struct condition *condition) {
    return ((const struct balancer *)condition->subject)->state != condition->number;
}

static int milliseconds_until(uint64_t deadline_ns, int most) {
    uint64_t now_ns = linux_now_ns();
    return (int)MIN((deadline_ns - MIN(deadline_ns, now_ns)) / MILLISECOND_NS, (uint64_t)most);
}

enum flowring_status flowring_leave(struct flowring_node *node, int timeout_ms,
                                    struct flowring_error *error) {
    uint64_t deadline_ns = timeout_ms < 0 ? NEVER : linux_now_ns() + (uint64_t)timeout_ms * MILLISECOND_NS;
    struct flowring_node_status now = {.size = sizeof now};
    enum flowring_status status;
    if (node->kind == NODE_HOSTED || node->kind == NODE_STAND_IN)
        return FAIL(
            error, FLOWRING_INVALID,
            "its host says who this node's members are; give it the state offloading, and leave it out "
            "once it is offloaded");
    while ((status = flowring_node_status_get(node, &now, error)) == FLOWRING_OK &&
           node->kind != NODE_ALONE && now.state != FLOWRING_REMOVED) {
        take_step(node, &now,
                  MAX(milliseconds_until(deadline_ns, ORDER_TIMEOUT_MS_MAX), ORDER_TIMEOUT_MS_MIN), error);
        node_lock(node);
        status =
            monitor_await(&node->monitor, (struct condition){has_other_state, &node->balancer, now.state},
                          &(struct timeout){milliseconds_until(deadline_ns, PAUSE_MS), 0}, NULL, error);
        node_unlock(node);
        if (status < 0 || (status == FLOWRING_AGAIN && milliseconds_until(deadline_ns, PAUSE_MS) == 0))
            break;
    }
    return status;
}
