/* Putting. Throughout, `other` is the queue, `text` the attributes and `data` the content. */
#include "bindings/bridge/operations.h"

enum flowring_status session_unpack_attributes(struct call *call, struct session *session,
                                               struct flowring_slice packed) {
    struct decoder from = decoder_of(packed);
    /* The library refuses the one too many. */
    for (session->attributes.count = 0;
         from.left > 0 && session->attributes.count <= FLOWRING_ATTRIBUTE_COUNT_MAX;) {
        struct flowring_attribute attribute = {.name = unpack_text(&from)};
        attribute.value = unpack_text(&from);
        if (!ARRAY_APPEND(&session->attributes, attribute))
            return FAIL_NO_MEMORY(&call->error);
    }
    return from.failed ? FAIL(&call->error, FLOWRING_INVALID, "the attributes are cut short") : FLOWRING_OK;
}

enum flowring_status put_answer(struct call *call, enum flowring_status status) {
    if (status != FLOWRING_FULL)
        return session_answer(call, session_of(call), status);
    struct flowring_node_status node = {.size = sizeof node};
    struct flowring_queue_status share = {.size = sizeof share};
    if (flowring_node_status_get(node_of(call), &node, NULL) != FLOWRING_OK ||
        (call->second.handle != 0 && flowring_queue_status_get(call->second.object, &share) != FLOWRING_OK))
        return status;
    if (node.state != FLOWRING_CONNECTED)
        return FAIL(&call->error, status, "this node is %s%s%.400s", flowring_node_state_name(node.state),
                    node.trouble[0] != '\0' ? ": " : "", node.trouble);
    return FAIL(&call->error, status, "%s",
                node.disk_full            ? "the disk is full; free some space, or let the queues drain"
                : share.note[0] != '\0'   ? share.note
                : node.trouble[0] != '\0' ? node.trouble
                                          : "there is no room yet, as the consumers or the disk are behind");
}

static inline enum flowring_status put_one(struct call *call, struct flowring_slice attributes,
                                           struct flowring_slice content) {
    struct session *session = call->self.object;
    session->attributes.count = 0;
    enum flowring_status status =
        attributes.size > 0 ? session_unpack_attributes(call, session, attributes) : FLOWRING_OK;
    if (status != FLOWRING_OK)
        return status;
    status = flowring_put(session->handle, call->second.object, session->attributes.items,
                          session->attributes.count, content, call->timeout_ms);
    return status == FLOWRING_OK ? status : put_answer(call, status);
}

static enum flowring_status put(struct call *call) {
    return put_one(call, call->text, call->data);
}

/*
 * `data` is a list of flowfiles, of which the first `number` bytes have been put. Whatever the answer, the
 * result is how many have been then.
 */
static enum flowring_status put_many(struct call *call) {
    struct listed listed = {0};
    call->result = (uint64_t)call->number;
    for (struct decoder from = decoder_of(call->data); from.left > 0;) {
        if (!unpack_listed(&from, &listed))
            return FAIL(&call->error, FLOWRING_INVALID, "the batch is cut short");
        if (call->data.size - from.left <= call->result)
            continue;
        if (listed.record.size != listed.content.size)
            return FAIL(&call->error, FLOWRING_INVALID,
                        "the batch lacks the content of a large flowfile; stream that");
        enum flowring_status status = put_one(call, listed.attributes, listed.content);
        if (status != FLOWRING_OK)
            return status;
        call->result = call->data.size - from.left;
    }
    return FLOWRING_OK;
}

/*
 * `data` is contents that lie end to end, and `text` begins with `number` sizes. Whatever the answer, the
 * result's high half counts those that were put, and its low half their bytes. It stops at one that is cut
 * short.
 */
static enum flowring_status put_parts(struct call *call) {
    struct flowring_session *session = session_of(call);
    struct flowring_slice rest = call->data, sizes = call->text;
    enum flowring_status status = FLOWRING_OK;
    size_t put_count = 0;
    for (size_t count = MIN((size_t)call->number, sizes.size / sizeof(uint32_t)); put_count < count;
         put_count++) {
        uint32_t size;
        memcpy(&size, slice_take(&sizes, sizeof size).data, sizeof size);
        if (size > rest.size || (status = flowring_put(session, call->second.object, NULL, 0,
                                                       (struct flowring_slice){rest.data, size},
                                                       call->timeout_ms)) != FLOWRING_OK)
            break;
        slice_take(&rest, size);
    }
    call->result = (uint64_t)put_count << 32 | (call->data.size - rest.size);
    return put_answer(call, status);
}

static enum flowring_status put_begin(struct call *call) {
    struct session *session = call->self.object;
    enum flowring_status status = session_unpack_attributes(call, session, call->text);
    return status != FLOWRING_OK
               ? status
               : put_answer(call, flowring_put_begin(session->handle, call->second.object,
                                                     session->attributes.items, session->attributes.count,
                                                     call->timeout_ms));
}

static enum flowring_status put_write(struct call *call) {
    return put_answer(call, flowring_put_write(session_of(call), call->data, call->timeout_ms));
}

static enum flowring_status put_end(struct call *call) {
    return put_answer(call, flowring_put_end(session_of(call)));
}

static enum flowring_status set_common_attributes(struct call *call) {
    struct session *session = call->self.object;
    enum flowring_status status = session_unpack_attributes(call, session, call->text);
    return status != FLOWRING_OK
               ? status
               : put_answer(call, flowring_set_common_attributes(session->handle, session->attributes.items,
                                                                 session->attributes.count));
}

const struct operation PUT_OPERATIONS[] = {
    {"put", put, KIND_SESSION, .other = KIND_QUEUE},
    {"put_many", put_many, KIND_SESSION, .other = KIND_QUEUE},
    {"put_parts", put_parts, KIND_SESSION, .other = KIND_QUEUE},
    {"put_begin", put_begin, KIND_SESSION, .other = KIND_QUEUE},
    {"put_write", put_write, .self = KIND_SESSION},
    {"put_end", put_end, .self = KIND_SESSION},
    {"set_common_attributes", set_common_attributes, .self = KIND_SESSION},
    {.name = NULL},
};
