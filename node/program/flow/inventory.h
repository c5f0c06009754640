/*
 * What flows have left on this node: the queues that were opened, and the directories that were written to.
 * It is kept in the journal, because a node that crashed under one flow may wake up under another, and must
 * still undo what its old sinks left half done.
 *
 * A sink's state belongs to its output, which is a directory and a format. So the sink may be renamed, and
 * with another directory or format it starts afresh.
 */
#pragma once

#include "node/program/flow/spec_reader.h"

#include <limits.h>

struct ledger_queue {
    struct ledger_queue *next;
    char name[FLOW_NAME_BYTES_MAX + 1];
    struct flowring_queue *handle; /* NULL until it is opened. */
    uint64_t opened_ns;
    uint64_t flow_version; /* Whose settings it has. */
    bool is_dropped;       /* That flow does not have it. */
    bool is_closed;        /* As dropped and empty. */
    bool is_inherited;     /* From before this start, and in no flow since. */
    bool was_reported;     /* As dropped with flowfiles in it. */
};

struct output {
    struct output *next;
    char state_key[48];
    char directory[PATH_MAX]; /* Absolute. */
    char queue_name[FLOW_NAME_BYTES_MAX + 1];
    enum write_format format;

    bool is_recovered;
    bool is_left;        /* No sink is expected to write to it on this node again, */
    bool is_finished;    /* and its files have been finished since one last did. */
    size_t worker_count; /* At 0 it is retired. */
    struct write_plan chore_plan;
    struct processor chore; /* Recovers or finishes it. */
};

struct ledger {
    struct processor_host host;
    struct flowring_session *session;
    struct ledger_queue *queues;
    struct output *outputs;
    bool is_loaded;
    bool has_changed;
    bool is_saved; /* No sink may start before, or a crash would leave output that nobody knows of. */
    struct failure failure;
};

/* Set `host`, and zero the rest. Both return false while they are not done, and are to be called again. */
bool ledger_load(struct ledger *ledger);
bool ledger_save(struct ledger *ledger);
void ledger_fini(struct ledger *ledger);

/* Both find or add it. They return NULL on failure. */
struct ledger_queue *ledger_queue(struct ledger *ledger, const char *name, struct failure *failure);
struct output *ledger_output(struct ledger *ledger, const struct step *step, struct failure *failure);

/*
 * Recovers the outputs from before this start, and finishes those that are left. With `retires`, it also
 * finishes and forgets those of no worker.
 */
void ledger_tend_outputs(struct ledger *ledger, bool retires, uint64_t deadline_ns);

/* Whether every sink that took from this queue, or from any if it is NULL, has had its recovery. */
bool ledger_is_recovered(const struct ledger *ledger, const char *queue_name);

/* Whether the files of every output are finished. */
bool ledger_is_finished(const struct ledger *ledger);

/* Whether a sink may start on the output. It records which queue that sink takes from. */
bool ledger_grants(struct ledger *ledger, struct output *output, const char *queue_name);
