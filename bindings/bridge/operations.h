/* What the files of the bridge share. */
#pragma once

#include "bindings/bridge/bridge.h"
#include "transport/base/array.h"

#include <flowring/flowring.h>

struct operation {
    const char *name;
    enum flowring_status (*body)(struct call *call);
    enum kind self; /* With KIND_NONE, that handle is left to the body. */
    enum kind other;
    bool is_quick;
};

/* Each ends with a NULL name. */
extern const struct operation NODE_OPERATIONS[], STATUS_OPERATIONS[], PUT_OPERATIONS[], TAKE_OPERATIONS[],
    COMMIT_OPERATIONS[];

struct node {
    struct flowring_node *handle;
    uint64_t provider_number;
    struct encoder value; /* Of the provider's last read. */
};

/* A flowfile of the open commit that the language can still name. */
struct named_flowfile {
    uint64_t serial; /* First, as the key of a search. */
    const struct flowring_flowfile *flowfile;
};

struct session {
    struct flowring_session *handle;
    ARRAY(struct flowring_attribute) attributes;
    uint64_t last_serial;
    struct named_flowfile current;        /* The flowfile is NULL if there is none. */
    ARRAY(struct named_flowfile) adopted; /* By their serial. */
};

static inline struct flowring_node *node_of(const struct call *call) {
    return ((const struct node *)call->self.node)->handle;
}

static inline struct flowring_session *session_of(const struct call *call) {
    return ((const struct session *)call->self.object)->handle;
}

/* Gives the call the session's message, if the status is an error. */
enum flowring_status session_answer(struct call *call, const struct flowring_session *session,
                                    enum flowring_status status);

/* Into the session's `attributes`. */
enum flowring_status session_unpack_attributes(struct call *call, struct session *session,
                                               struct flowring_slice packed);

/* Says what a put waits for, if the status is FLOWRING_FULL. */
enum flowring_status put_answer(struct call *call, enum flowring_status status);

struct name {
    char text[FLOWRING_NAME_BYTES_MAX + 1];
};

enum flowring_status name_of(struct call *call, struct flowring_slice text, struct name *name);

/* Makes the result a descriptor of the caller's own, which therefore outlasts the library's. */
enum flowring_status give_descriptor(struct call *call, int fd);
