/* What the host's processors are doing on each member, and pausing them. The library runs none itself. */
#ifndef FLOWRING_PROCESSORS_H
#define FLOWRING_PROCESSORS_H

#include <flowring/watch.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum flowring_processor_state {
    FLOWRING_PROCESSOR_STANDBY =
        0, /* It is not to run on this node now, as for lack of the primary's role. */
    FLOWRING_PROCESSOR_RUNNING = 1,
    FLOWRING_PROCESSOR_PAUSED = 2,
    FLOWRING_PROCESSOR_FINISHED = 3,
    FLOWRING_PROCESSOR_FAILING = 4, /* It has not succeeded since its last error. */
    FLOWRING_PROCESSOR_HUNG = 5,    /* One piece of work has taken it far too long. */
};

/* Returns static text, such as "running". */
const char *flowring_processor_state_name(enum flowring_processor_state state);

struct flowring_processor_status {
    size_t size;
    char name[FLOWRING_NAME_BYTES_MAX + 1];
    enum flowring_processor_state state;
    uint64_t trouble_s; /* For how long it has been failing or hung, or 0. */
    uint64_t count;     /* Flowfiles that it has finished with since the node started, */
    double rate;        /* and lately in a second. */
    uint64_t failure_count;
    uint64_t set_aside_count; /* Flowfiles that it has moved to a failure queue. */
    char last_error[FLOWRING_TROUBLE_SIZE];
    uint64_t last_error_time_ms; /* Since 1970, or 0. */
};

/*
 * Publishes the processors of this member, in place of the last. All have the `size` of the first. The others
 * see them after a heartbeat, unless the nodes are hosted. What does not fit in 64 KiB is left out.
 */
enum flowring_status flowring_set_processors(struct flowring_node *node,
                                             const struct flowring_processor_status *processors, size_t count,
                                             struct flowring_error *error);

/* Returns false past that member's last. */
bool flowring_processor_status_at(struct flowring_node *node, const char *member_id, size_t index,
                                  struct flowring_processor_status *status);

#define FLOWRING_PAUSED_COUNT_MAX 256

/*
 * Has the coordinator add a name to those that are paused, or take it off. The list is stored with the
 * members, so it outlasts restarts, and a node has it before it is connected. It answers as
 * flowring_member_act() does.
 */
enum flowring_status flowring_pause(struct flowring_node *node, const char *name, bool is_paused,
                                    int timeout_ms, struct flowring_error *outcome);

/* The names that are paused. Returns false past the last. */
bool flowring_paused_at(struct flowring_node *node, size_t index, char name[FLOWRING_NAME_BYTES_MAX + 1]);
bool flowring_is_paused(struct flowring_node *node, const char *name);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
