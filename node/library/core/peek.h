/* A read of cluster state that decides nothing, and so needs no role. The state thread makes it. */
#pragma once

#include "node/library/source/source.h"

struct flowring_node;

/* All of this needs the node's lock. */
struct peek {
    struct list entry;
    char key[NAME_SIZE];
    uint64_t due_ns;
    enum { PEEK_ASKED, PEEK_RUNNING, PEEK_ABANDONED, PEEK_ANSWERED } stage;
    struct provider_call call;
};

/* NULL without memory. */
struct peek *peek_ask(struct flowring_node *node, const char *key, uint64_t due_ns);

/* Frees it, now or once its call has returned. NULL is allowed. */
void peek_abandon(struct peek *peek);

/* Of one that is answered. The value is borrowed until the lock is let go. */
enum flowring_status peek_value(const struct flowring_node *node, const struct peek *peek,
                                struct flowring_slice *value, struct flowring_error *error);

/* For the state thread. The second lets go of the lock meanwhile, and returns whether any was due. */
uint64_t peeks_due_ns(const struct flowring_node *node);
bool peeks_run_next(struct flowring_node *node);
