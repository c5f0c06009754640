/* Statuses and events. Each comes out as the names of its fields and their values, as text. */
#include "bindings/bridge/operations.h"

#include <inttypes.h>

static void add_text(struct call *call, const char *name, const char *value) {
    pack_text(&call->out, flowring_text(name));
    pack_text(&call->out, flowring_text(value));
}

static void add_number(struct call *call, const char *name, uint64_t value) {
    char digits[sizeof "18446744073709551615"];
    (void)snprintf(digits, sizeof digits, "%" PRIu64, value);
    add_text(call, name, digits);
}

#define TEXT(field) add_text(call, #field, now.field)
#define NUMBER(field) add_number(call, #field, now.field)

static enum flowring_status node_status(struct call *call) {
    struct flowring_node_status now = {.size = sizeof now};
    enum flowring_status status = flowring_node_status_get(node_of(call), &now, &call->error);
    add_text(call, "state", flowring_node_state_name(now.state));
    add_text(call, "copy_state", flowring_copy_state_name(now.copy_state));
    TEXT(id);
    NUMBER(primary);
    TEXT(primary_id);
    NUMBER(primary_epoch);
    NUMBER(coordinator);
    TEXT(coordinator_id);
    NUMBER(balance_port);
    NUMBER(disk_full);
    TEXT(trouble);
    return status;
}

/* Of the one at the index `number`, or FLOWRING_END. */
static enum flowring_status member_status(struct call *call) {
    struct flowring_member_status now = {.size = sizeof now};
    if (!flowring_member_status_at(node_of(call), (size_t)call->number, &now))
        return FLOWRING_END;
    add_text(call, "state", flowring_node_state_name(now.state));
    TEXT(id);
    TEXT(address);
    NUMBER(send_only);
    NUMBER(reachable);
    NUMBER(primary);
    NUMBER(held_count);
    NUMBER(held_bytes);
    TEXT(note);
    TEXT(trouble);
    return FLOWRING_OK;
}

static enum flowring_status counters(struct call *call) {
    struct flowring_counter counter = {.size = sizeof counter};
    for (size_t index = 0; flowring_counter_at(node_of(call), index, &counter); index++)
        add_number(call, counter.name, counter.value);
    return FLOWRING_OK;
}

static enum flowring_status queue_status(struct call *call) {
    struct flowring_queue_status now = {.size = sizeof now};
    enum flowring_status status = flowring_queue_status_get(call->self.object, &now);
    NUMBER(queued_count);
    NUMBER(queued_bytes);
    NUMBER(outbound_count);
    NUMBER(outbound_bytes);
    NUMBER(in_doubt_count);
    TEXT(note);
    return status;
}

/* `text` is the key. What comes out is only the id. */
static enum flowring_status key_owner(struct call *call) {
    struct name id = {""};
    enum flowring_status status = flowring_key_owner(call->self.object, call->text, id.text, &call->error);
    encode_raw(&call->out, id.text, strlen(id.text));
    return status;
}

static enum flowring_status next_event(struct call *call) {
    static const char *const kinds[] = {"roles", "members", "bulletin", "failed", "state", "flow", "copies"};
    static const char *const severities[] = {"info", "warning", "error"};
    static_assert(COUNT_OF(kinds) == FLOWRING_EVENT_COPIES + 1, "each kind has a name");
    struct flowring_event now = {.size = sizeof now};
    enum flowring_status status = flowring_event_next(node_of(call), &now, call->timeout_ms);
    add_text(call, "kind", kinds[now.kind]);
    add_text(call, "severity", severities[now.severity]);
    TEXT(message);
    /* That call has no message of its own, but the status fails for the same reason. */
    if (status < 0 && node_status(call) == FLOWRING_OK)
        error_write(&call->error, "the node is closed");
    return status;
}

static enum flowring_status event_descriptor(struct call *call) {
    return give_descriptor(call, flowring_event_fd(node_of(call)));
}

const struct operation STATUS_OPERATIONS[] = {
    {"node_status", node_status, .self = KIND_NODE},
    {"member_status", member_status, .self = KIND_NODE},
    {"counters", counters, .self = KIND_NODE},
    {"queue_status", queue_status, .self = KIND_QUEUE},
    {"key_owner", key_owner, .self = KIND_QUEUE},
    {"next_event", next_event, .self = KIND_NODE},
    {"event_descriptor", event_descriptor, .self = KIND_NODE},
    {.name = NULL},
};
