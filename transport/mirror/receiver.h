/* Queues the chunks that come over a link, and has them stored on a mirror without the lock. */
#pragma once

#include "transport/mirror/message.h"

/* While its request is pending, `mirror`, `storing` and `state` are the call's. */
struct receiver {
    struct runtime *runtime;
    struct mirror mirror;
    struct io_request request;
    struct chunks queued, storing;
    struct mirror_state state;
    bool is_open;
    bool is_due;   /* The queued chunks end a group. */
    bool has_news; /* A call has ended, with `request.result`. */
    uint64_t measured_ns;
    struct receiver_bytes {
        uint64_t head, background;
    } received, stored; /* Since the survey. The second includes those of a pending call. */
};

/* Whether to read more from the link. */
bool receiver_has_room(const struct receiver *receiver);

/* Returns false for a message that is not a chunk. */
bool receiver_add(struct receiver *receiver, const struct mirror_message *message);

static inline bool receiver_is_busy(const struct receiver *receiver) {
    return receiver->request.pending;
}

/* These need it not to be busy. The first starts storing, if that is due. The others drop what is queued. */
void receiver_step(struct receiver *receiver);
void receiver_survey(struct receiver *receiver);
void receiver_close(struct receiver *receiver);
void receiver_erase(struct receiver *receiver);

/* Blocks. */
void receiver_fini(struct receiver *receiver);
