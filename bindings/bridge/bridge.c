#include "bindings/bridge/operations.h"

#include <errno.h>
#include <fcntl.h>

enum { GROUP_SIZE = 32 };

static const struct operation *const GROUPS[] = {NODE_OPERATIONS, STATUS_OPERATIONS, PUT_OPERATIONS,
                                                 TAKE_OPERATIONS, COMMIT_OPERATIONS};

int bridge_find(const char *name) {
    for (int group = 0; group < (int)COUNT_OF(GROUPS); group++)
        for (int index = 0; GROUPS[group][index].name != NULL; index++)
            if (strcmp(GROUPS[group][index].name, name) == 0)
                return group * GROUP_SIZE + index;
    return -1;
}

static const struct operation *operation_at(int number) {
    const struct operation *operation =
        (unsigned)number / GROUP_SIZE < COUNT_OF(GROUPS) ? GROUPS[number / GROUP_SIZE] : NULL;
    for (int left = number % GROUP_SIZE; operation != NULL && operation->name != NULL; left--, operation++)
        if (left == 0)
            return operation;
    return NULL;
}

bool bridge_may_block(int operation) {
    const struct operation *found = operation_at(operation);
    return found != NULL && !found->is_quick;
}

static enum flowring_status perform(const struct operation *operation, struct call *call) {
    enum flowring_status status = FLOWRING_OK;
    if (operation->self != KIND_NONE)
        status = handle_use(call->handle, operation->self, &call->self, &call->error);
    if (status == FLOWRING_OK && operation->other != KIND_NONE)
        status = handle_use(call->other, operation->other, &call->second, &call->error);
    if (status != FLOWRING_OK)
        return status;
    if (call->second.handle != 0 && call->second.node != call->self.node)
        return FAIL(&call->error, FLOWRING_INVALID, "a session works only on what is of its own node");
    return operation->body(call);
}

enum flowring_status bridge_call(int operation, struct call *call) {
    const struct operation *found = operation_at(operation);
    call->self = call->second = (struct use){0};
    call->result = 0;
    call->out = (struct encoder){0};
    call->error.message[0] = '\0';
    enum flowring_status status = found != NULL
                                      ? perform(found, call)
                                      : FAIL(&call->error, FLOWRING_INVALID, "there is no such operation");
    handle_end_use(&call->second);
    handle_end_use(&call->self);
    if (call->out.failed)
        return FAIL_NO_MEMORY(&call->error);
    if (status != FLOWRING_OK && call->error.message[0] == '\0')
        error_write(&call->error, "%s",
                    status == FLOWRING_AGAIN ? "the time ran out" : flowring_status_name(status));
    return status;
}

enum flowring_status session_answer(struct call *call, const struct flowring_session *session,
                                    enum flowring_status status) {
    return status < 0 ? FAIL(&call->error, status, "%s", flowring_session_error(session)) : status;
}

enum flowring_status name_of(struct call *call, struct flowring_slice text, struct name *name) {
    if (text.size < sizeof name->text)
        *bytes_copy((uint8_t *)name->text, text) = '\0';
    if (text.size >= sizeof name->text || strlen(name->text) != text.size)
        return FAIL(&call->error, FLOWRING_INVALID, "a name takes 1 to %d bytes, and no control characters",
                    FLOWRING_NAME_BYTES_MAX);
    return FLOWRING_OK;
}

enum flowring_status give_descriptor(struct call *call, int fd) {
    if (fd < 0 || (fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return FAIL_SYSTEM(&call->error, errno, "cannot make a descriptor to wait on");
    call->result = (uint64_t)fd;
    return FLOWRING_OK;
}
