/* The objects that a language holds, by number. Using any also counts as using its node. */
#pragma once

#include "transport/base/error.h"

enum kind { KIND_NONE, KIND_NODE, KIND_QUEUE, KIND_SESSION, KIND_KEPT };

/* Zeroed is none. */
struct use {
    uint64_t handle;
    uint64_t node_handle;
    enum kind kind;
    void *object;
    void *node; /* Its node's object. */
};

/* `node_handle` must be in use, or 0 for a node. Returns 0 without memory. */
uint64_t handle_create(enum kind kind, void *object, uint64_t node_handle);

/* Refuses one that is closed or of another kind, and a session that is in use. KIND_NONE is any kind. */
enum flowring_status handle_use(uint64_t handle, enum kind kind, struct use *use,
                                struct flowring_error *error);
void handle_end_use(struct use *use);

/*
 * Closing takes two steps, so that waits can be ended between them. The first is a use, after which there is
 * no new one. The second waits for the others to end, and leaves the object to the caller, who is still using
 * its node.
 */
enum flowring_status handle_condemn(uint64_t handle, enum kind kind, struct use *use,
                                    struct flowring_error *error);
void handle_remove(const struct use *use);

/* For a node that is condemned: waits until it is idle, disposes of all that it has, and then of itself. */
void handle_remove_node(struct use *use, void (*dispose)(enum kind kind, void *object));

/* Returns false if it is a node that is still being closed after the timeout. */
bool handle_await_closed(uint64_t handle, int timeout_ms);

/* One that is open or being closed, or 0. */
uint64_t handle_find_node(void);
