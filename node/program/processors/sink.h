/*
 * The loop that every sink shares. It gathers flowfiles into a chunk, has the sink make the chunk safe, and
 * commits the acks, the totals and the sink's own state as one:
 *
 *     recover -> ( add ... -> prepare -> COMMIT -> publish ) ... -> recover
 *
 * Stopping is recovering: whatever the last chunk left half done is undone, just as after a crash. That
 * comes before the rollback, since flowfiles that are given back may leave the node at once.
 */
#pragma once

#include "node/program/base/record.h"
#include "node/program/processors/processor.h"

#include <limits.h>

struct sink;

struct sink_type {
    size_t chunk_bytes; /* A chunk ends once it holds this much, */
    int linger_ms;      /* or once the queue has been empty for this long. */

    /* Makes the output agree with the committed state. It must read `saved` before any other sink_ call. */
    bool (*recover)(struct sink *sink, struct record_reader *saved);

    /* Comes before each chunk. It may wait, and set `count_max`. May be NULL. */
    bool (*plan)(struct sink *sink);

    /* Whether the flowfile may join a chunk that has begun. NULL if any may. */
    bool (*belongs)(struct sink *sink, const struct flowring_flowfile *flowfile);

    bool (*add)(struct sink *sink, const struct flowring_flowfile *flowfile);

    /* Makes the chunk safe to acknowledge, and appends what recover() would need to `state`. */
    bool (*prepare)(struct sink *sink, struct encoder *state);

    /* What must wait for the commit. May be NULL. */
    bool (*publish)(struct sink *sink);

    /*
     * Ends a full chunk whose commit has only begun, so that it shares a sync with the next intent. Returns
     * false, having done nothing, if publish() cannot be left out. May be NULL.
     */
    bool (*hurry)(struct sink *sink);

    /* When it wants a commit even without flowfiles, or -1. May be NULL. */
    int (*due_in_ms)(struct sink *sink);
};

/* The first member of each sink's own struct. The sink sets the first four fields, and zeroes the rest. */
struct sink {
    const struct sink_type *type;
    struct processor *processor;
    struct flowring_queue *queue; /* NULL to do nothing but recover. */
    const char *mark_advice;      /* Ends the bulletin on possible duplicates. NULL for none. */

    bool is_undoing;    /* recover() is being called at the end, not at the start. */
    bool is_stale;      /* Damage to the journal may have taken later state than recover() is given. */
    bool chunk_is_full; /* add() may set it to end the chunk. */
    size_t count_max;   /* Of flowfiles in the next chunk, or 0 for any. */

    /* prepare() may set it. A chunk that is set aside is no delivery, and one that is given back no commit.
     */
    enum { CHUNK_DELIVERED, CHUNK_SET_ASIDE, CHUNK_GIVEN_BACK } fate;
    struct totals chunk;
    bool is_hurrying; /* The last chunk's commit has not been waited for. */
    struct flowring_session *intent_session;
    struct encoder state;

    /* What the sink is about to do, for recover(). An intent commits it, and the chunk's acks empty it. */
    struct encoder notice;
    bool has_notice; /* A notice is stored, even if an empty one. Release 0.1.0 stored none. */

    uint64_t marked_count; /* Possible duplicates in the chunk, */
    uint64_t untold_count; /* and in those that were delivered since the last bulletin. */
    uint64_t next_telling_ns;
};

void sink_run(struct sink *sink);

/* Stages the removal of all that sinks have kept under that key. */
enum flowring_status sink_forget(struct flowring_session *session, const char *state_key);

/*
 * An intent commits state without the chunk's acks. Append to what the first returns, then call the second.
 */
struct encoder *sink_begin_intent(struct sink *sink);
bool sink_commit_intent(struct sink *sink);

/* Writes all of a flowfile's content. `directory` and `name` are for the message. */
bool sink_copy_content(struct sink *sink, const struct flowring_flowfile *flowfile, int fd,
                       const char *directory, const char *name);

/* Gives a sink's directory one spelling, without touching it. Returns false with errno set. */
bool sink_absolute_path(const char *path, char absolute[PATH_MAX]);

/* Whether damage is reported and survived, as on a node. Under `flowring run` it is a failure. */
static inline bool sink_is_long_running(const struct sink *sink) {
    return sink->processor->host->is_long_running;
}

static inline bool is_possible_duplicate(const struct flowring_flowfile *flowfile) {
    return flowfile->marks & FLOWRING_POSSIBLE_DUPLICATE;
}

/* An attribute's value, empty if it is missing. */
static inline struct flowring_slice attribute_of(const struct flowring_flowfile *flowfile, const char *name) {
    struct flowring_slice value;
    return flowring_attribute_find(flowfile, name, &value) ? value : flowring_text("");
}
