#include "tests/library/managing.h"

#include <stdlib.h>

void start_three_members(enum membership membership) {
    const char *ids[] = {"a", "b", "c"};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        node_start(node_define(ids[i], membership, NULL));
    cluster_form();
}

static const char *checked(enum flowring_status status, enum flowring_status expected,
                           const struct flowring_error *outcome) {
    CHECK(status == expected, "it answered \"%s\": %s", flowring_status_name(status), outcome->message);
    return scratch_text("%s", outcome->message);
}

const char *act(struct node *via, const struct node *member, enum flowring_action action,
                enum flowring_status expected) {
    struct flowring_error outcome;
    enum flowring_status status;
    EVENTUALLY((status = flowring_member_act(via->handle, member->id, action, PATIENCE_MS, &outcome)) !=
               FLOWRING_AGAIN);
    return checked(status, expected, &outcome);
}

const char *apply_flow(struct node *via, const char *text, struct flowring_flow_change change,
                       enum flowring_status expected) {
    struct flowring_error outcome;
    enum flowring_status status;
    const char *const events[] = {"events", NULL};
    change.size = sizeof change;
    change.flow = flowring_text(text);
    change.queues = change.queues != NULL ? change.queues : events;
    EVENTUALLY((status = flowring_flow_apply(via->handle, &change, PATIENCE_MS, &outcome)) != FLOWRING_AGAIN);
    return checked(status, expected, &outcome);
}

bool runs_flow(const struct node *node, const char *text, uint64_t version) {
    char *flow;
    size_t size;
    uint64_t actual_version;
    if (flowring_flow_get(node->handle, &flow, &size, &actual_version) != FLOWRING_OK)
        return false;
    bool is_same = size == strlen(text) && strcmp(flow, text) == 0 && actual_version == version;
    free(flow);
    return is_same;
}

void await_state(const struct node *member, enum flowring_node_state state) {
    for (size_t i = 0; cluster_node(i) != NULL; i++) {
        const struct node *node = cluster_node(i);
        for (uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
             node->handle != NULL && view_of(node, member).state != state;)
            CHECK(pause_before(deadline_ms), "to %s, %s is %s and not %s: %s %s", node->id, member->id,
                  flowring_node_state_name(view_of(node, member).state), flowring_node_state_name(state),
                  view_of(node, member).note, node_status(node).trouble);
    }
}

size_t bulletin_count(const struct node *node, const char *text) {
    size_t count = 0;
    struct flowring_bulletin bulletin = {.size = sizeof bulletin};
    for (size_t i = 0; flowring_bulletin_at(node->handle, i, &bulletin); i++)
        count += strstr(bulletin.message, text) != NULL;
    return count;
}

void await_bulletin(const struct node *node, const char *text) {
    EVENTUALLY(bulletin_count(node, text) > 0);
}
