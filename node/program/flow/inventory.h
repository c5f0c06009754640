/*
 * What flows have left on this node: the queues that were opened, and the directories that were written to.
 * It is kept in the journal, because a node that crashed under one flow may wake up under another, and must
 * still undo what its old sinks left half done.
 *
 * A sink's state belongs to its output, which is a directory and a format. So the sink may be renamed, and
 * with another directory or format it starts afresh.
 */
#pragma once

#include "node/program/flow/spec.h"
#include "transport/base/list.h"

#include <limits.h>

struct inventory_queue {
    struct list entry;
    char name[FLOW_NAME_BYTES_MAX + 1];
    struct flowring_queue *handle; /* NULL until it is opened. */
    uint64_t opened_ns;
    uint64_t flow_version; /* The version of the flow whose settings it has. */
    bool is_dropped;       /* That flow does not have it. */
    bool is_closed;        /* It is dropped and empty. */
    bool is_inherited;     /* It is from before this start, and no flow has had it since. */
    bool was_reported;     /* A bulletin has said that it is dropped with flowfiles in it. */
};

struct inventory_output {
    struct list entry;
    char state_key[48];
    char directory[PATH_MAX]; /* Absolute. */
    char queue_name[FLOW_NAME_BYTES_MAX + 1];
    uint64_t format;

    bool is_recovered;
    bool is_left;        /* No sink is expected to write to it on this node again. */
    bool is_finished;    /* Its files have been finished since a sink last wrote to it. */
    size_t worker_count; /* With none, it is finished and forgotten. */
    struct output_job job;
    struct processor tender; /* The thread that does the job. */
};

struct inventory {
    struct processor_host host;
    struct flowring_session *session;
    struct list queues;
    struct list outputs;
    bool is_loaded;
    bool has_changed;
    bool is_saved; /* No sink may start before, or a crash would leave output that nobody knows of. */
    struct failure failure;
};

void inventory_init(struct inventory *inventory, const struct processor_host *host);
void inventory_fini(struct inventory *inventory);

/* Both return false while they are not done, and are to be called again. */
bool inventory_load(struct inventory *inventory);
bool inventory_save(struct inventory *inventory);

/* Both find or add it. They return NULL on failure. */
struct inventory_queue *inventory_queue(struct inventory *inventory, const char *name,
                                        struct failure *failure);
struct inventory_output *inventory_output(struct inventory *inventory, const struct processor_spec *spec,
                                          struct failure *failure);

/*
 * Recovers the outputs from before this start, and finishes those that are left. With `retires`, it also
 * finishes and forgets those of no worker.
 */
void inventory_tend_outputs(struct inventory *inventory, bool retires, uint64_t deadline_ns);

/* Whether every sink that took from this queue, or from any if it is NULL, has had its recovery. */
bool inventory_is_recovered(const struct inventory *inventory, const char *queue_name);

/* Whether the files of every output are finished. */
bool inventory_is_finished(const struct inventory *inventory);

/* Whether a sink may start on the output. It records which queue that sink takes from. */
bool inventory_grants(struct inventory *inventory, struct inventory_output *output, const char *queue_name);
