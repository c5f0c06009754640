/* What hosts say of their processors. The library only carries it from member to member. */
#include "node/library/core/membership.h"
#include "node/library/core/sized.h"

const char *flowring_processor_state_name(enum flowring_processor_state state) {
    static const char *const names[] = {"standby", "running", "paused", "finished", "failing", "hung"};
    return (unsigned)state < COUNT_OF(names) ? names[state] : "unknown";
}

enum flowring_status flowring_set_processors(struct flowring_node *node,
                                             const struct flowring_processor_status *processors, size_t count,
                                             struct flowring_error *error) {
    if (node_is_inherited(node))
        return refuse_inherited(error);
    struct encoder list = {0};
    if (count > 0 && processors->size < SIZE_THROUGH(struct flowring_processor_status, last_error_time_ms))
        return FAIL(error, FLOWRING_INVALID, "set each size to sizeof(struct flowring_processor_status)");
    for (size_t i = 0; i < count; i++)
        processor_encode(&list, (const void *)((const char *)processors + i * processors->size));
    if (list.failed) {
        encoder_fini(&list);
        return FAIL_NO_MEMORY(error);
    }
    node_lock(node);
    struct encoder last = node->processors;
    node->processors = list;
    monitor_unlock_unchanged(&node->monitor);
    encoder_fini(&last);
    return FLOWRING_OK;
}

bool flowring_processor_status_at(struct flowring_node *node, const char *member_id, size_t index,
                                  struct flowring_processor_status *status) {
    if (!node_can_fill(node, status, "flowring_processor_status"))
        return false;
    struct flowring_processor_status now = {.size = sizeof now};
    bool exists = false;
    if (strcmp(member_id, node->config.id) == 0) {
        node_lock(node);
        exists = processor_decode_at(&node->processors, index, &now);
        monitor_unlock_unchanged(&node->monitor);
    } else if (node->membership != NULL) {
        monitor_lock(&node->membership->monitor);
        const struct roster_row *row = roster_find(&node->membership->cluster.agent.roster, member_id);
        exists = row != NULL && processor_decode_at(&row->activity.lists[LIST_OF_PROCESSORS], index, &now);
        monitor_unlock_unchanged(&node->membership->monitor);
    }
    if (exists)
        sized_copy(status, &now);
    return exists;
}
