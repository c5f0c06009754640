/* State, and the end of a session's work. Throughout, `text` is a key and `number` its scope. */
#include "bindings/bridge/operations.h"

/* The result says whether the key is set. */
static enum flowring_status give_value(struct call *call, enum flowring_status status,
                                       const struct flowring_slice *value) {
    if (status == FLOWRING_OK && value->data != NULL) {
        call->result = true;
        encode_raw(&call->out, value->data, value->size);
    }
    return session_answer(call, session_of(call), status);
}

static enum flowring_status get_state(struct call *call) {
    struct flowring_slice value;
    struct name key;
    if (name_of(call, call->text, &key) != FLOWRING_OK)
        return FLOWRING_INVALID;
    enum flowring_state_scope scope = (enum flowring_state_scope)call->number;
    return give_value(call, flowring_state_get(session_of(call), scope, key.text, &value, call->timeout_ms),
                      &value);
}

static enum flowring_status peek_state(struct call *call) {
    struct flowring_slice value;
    struct name key;
    if (name_of(call, call->text, &key) != FLOWRING_OK)
        return FLOWRING_INVALID;
    return give_value(call, flowring_state_peek(session_of(call), key.text, &value, call->timeout_ms),
                      &value);
}

/* `data` is the value, and `other` says whether it lags behind the end of the input. */
static enum flowring_status set_state(struct call *call) {
    struct name key;
    if (name_of(call, call->text, &key) != FLOWRING_OK)
        return FLOWRING_INVALID;
    enum flowring_state_scope scope = (enum flowring_state_scope)call->number;
    enum flowring_status status = flowring_state_set(session_of(call), scope, key.text, call->data);
    if (status == FLOWRING_OK && call->other)
        flowring_state_lags(session_of(call), scope, key.text);
    return session_answer(call, session_of(call), status);
}

static enum flowring_status is_state_stale(struct call *call) {
    struct name key;
    if (name_of(call, call->text, &key) != FLOWRING_OK)
        return FLOWRING_INVALID;
    call->result = flowring_state_is_stale(session_of(call), key.text);
    return FLOWRING_OK;
}

static void forget_flowfiles(struct session *session) {
    session->current.flowfile = NULL;
    session->adopted.count = 0;
}

static enum flowring_status await_answer(struct call *call, enum flowring_status status) {
    if (status == FLOWRING_AGAIN)
        return FAIL(&call->error, status,
                    "the commit is still under way, and a rollback does not undo it; wait again");
    return session_answer(call, session_of(call), status);
}

/* Only FLOWRING_FULL says for certain that the session still holds its flowfiles. */
static enum flowring_status commit_answer(struct call *call, enum flowring_status status) {
    if (status == FLOWRING_FULL)
        return put_answer(call, status);
    forget_flowfiles(call->self.object);
    return await_answer(call, status);
}

static enum flowring_status commit(struct call *call) {
    return commit_answer(call, flowring_commit(session_of(call), call->timeout_ms));
}

/* The result is its ticket. */
static enum flowring_status begin_commit(struct call *call) {
    return commit_answer(call, flowring_commit_async(session_of(call), &call->result, call->timeout_ms));
}

/* `other` is the ticket. */
static enum flowring_status await_commit(struct call *call) {
    return await_answer(call, flowring_await(session_of(call), call->other, call->timeout_ms));
}

static enum flowring_status rollback(struct call *call) {
    forget_flowfiles(call->self.object);
    flowring_rollback(session_of(call));
    return FLOWRING_OK;
}

static enum flowring_status session_descriptor(struct call *call) {
    return give_descriptor(call, flowring_session_fd(session_of(call)));
}

const struct operation COMMIT_OPERATIONS[] = {
    {"get_state", get_state, .self = KIND_SESSION},
    {"peek_state", peek_state, .self = KIND_SESSION},
    {"set_state", set_state, .self = KIND_SESSION},
    {"is_state_stale", is_state_stale, .self = KIND_SESSION},
    {"commit", commit, .self = KIND_SESSION},
    {"begin_commit", begin_commit, .self = KIND_SESSION},
    {"await_commit", await_commit, .self = KIND_SESSION},
    {"rollback", rollback, .self = KIND_SESSION},
    {"session_descriptor", session_descriptor, .self = KIND_SESSION},
    {.name = NULL},
};
