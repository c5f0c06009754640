/* The second copy of a node's data, which a buddy keeps, and takes over if the node is lost. */
#ifndef FLOWRING_COPIES_H
#define FLOWRING_COPIES_H

#include <flowring/base.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct flowring_node;

enum flowring_copy_state {
    FLOWRING_COPY_OFF = 0,         /* It keeps one copy by its settings, or has been offloaded. */
    FLOWRING_COPY_MISSING = 1,     /* It is meant to have two, and has one. */
    FLOWRING_COPY_FILLING = 2,     /* It has one, and a buddy is being filled. */
    FLOWRING_COPY_WHOLE = 3,       /* It can be lost with its disk. */
    FLOWRING_COPY_TAKING_OVER = 4, /* Its buddy is offloading the copy, which is now the only one. */
    FLOWRING_COPY_TAKEN_OVER = 5,
};

/* Returns static text, such as "whole". */
const char *flowring_copy_state_name(enum flowring_copy_state state);

/*
 * What a host does to a lost member's data before its flowfiles move, such as undoing what its sinks left
 * half done. `stand_in` is a node with that member's id and local state, and no open queue. It lasts for the
 * call, which comes from a thread of this node's. The call may block, but flowring_close() waits for it,
 * after shutting the stand-in down. Anything but FLOWRING_OK has it repeated a moment later.
 */
typedef enum flowring_status (*flowring_recovery)(void *context, struct flowring_node *stand_in,
                                                  const char *id);

/* ---- For a hosted node, whose host does what the coordinator would, by the embedding guide ---- */

struct flowring_buddy {
    uint64_t generation; /* 0 for none. The host never uses a number twice. */
    char id[FLOWRING_NAME_BYTES_MAX + 1];
};

enum flowring_takeover {
    FLOWRING_TAKEOVER_NONE = 0,
    FLOWRING_TAKEOVER_UNDER_WAY = 1,
    FLOWRING_TAKEOVER_DONE = 2,
};

/* Where a member's second copy is. The host stores a change before it tells any node. Zeroed is none. */
struct flowring_copy_plan {
    struct flowring_buddy whole;
    struct flowring_buddy filling;
    enum flowring_takeover takeover;
    uint64_t incarnation; /* It grows with each takeover. */
};

/* What this node asks the host to change in its own plan. A field is 0 unless it asks. */
struct flowring_copy_report {
    size_t size;
    uint64_t filled;       /* This generation is whole. */
    uint64_t lost_whole;   /* This one is not to be waited for any more, */
    uint64_t lost_filling; /* nor is this. */
    uint64_t restored;     /* The takeover of this incarnation has been taken back. */
};

enum flowring_status flowring_copy_report_get(struct flowring_node *node,
                                              struct flowring_copy_report *report);

/* A takeover that this node is carrying out. */
struct flowring_takeover_status {
    size_t size;
    char id[FLOWRING_NAME_BYTES_MAX + 1];
    uint64_t incarnation;
    bool is_done;
    bool is_impossible;  /* This node does not have that mirror. */
    bool falls_short;    /* The mirror is damaged, or older than the cluster knows the member. */
    uint64_t held_count; /* What is left, or UINT64_MAX until the mirror is open. */
    uint64_t held_bytes;
    char note[256]; /* What it waits for, or empty. */
};

/* Returns false past the last. */
bool flowring_takeover_at(struct flowring_node *node, size_t index, struct flowring_takeover_status *status);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
