#include "node/program/processors/sink.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"

#include <inttypes.h>
#include <unistd.h>

#define TELLING_INTERVAL_NS (2 * SECOND_NS)

enum {
    TAKE_COUNT_MAX = 64 * 1024,
    CHUNK_AGE_MS_MAX = 250,       /* So that a trickle which never pauses is still delivered. */
    FLOWFILE_OVERHEAD_BYTES = 16, /* So that empty flowfiles fill a chunk too. */
};

static bool succeeded(const struct sink *sink, enum flowring_status status) {
    return processor_check(sink->processor, sink->processor->session, status);
}

/* ---- State -------------------------------------------------------------------------------------- */

static struct long_text notice_key(const char *state_key) {
    struct long_text key = text_format("%s:notice", state_key);

    key.text[FLOWRING_NAME_BYTES_MAX] = '\0';
    return key;
}

enum flowring_status sink_forget(struct flowring_session *session, const char *state_key) {
    const struct flowring_slice none = {0};
    enum flowring_status status = flowring_state_set(session, FLOWRING_LOCAL_STATE, state_key, none);

    return status != FLOWRING_OK
               ? status
               : flowring_state_set(session, FLOWRING_LOCAL_STATE, notice_key(state_key).text, none);
}

static struct encoder *begin_state(struct sink *sink, struct totals totals) {
    sink->state.size = 0;
    record_add_number(&sink->state, totals.flowfiles);
    record_add_number(&sink->state, totals.bytes);
    return &sink->state;
}

static bool stage_state(struct sink *sink, struct flowring_session *session) {
    struct processor *processor = sink->processor;

    sink->has_notice |= sink->notice.size > 0;
    encode_raw(&sink->notice, "", 1); /* So that an empty one is not taken for none. */
    if (sink->state.failed || sink->notice.failed)
        return fail(&processor->failure, "out of memory");
    enum flowring_status status =
        flowring_state_set(session, FLOWRING_LOCAL_STATE, processor->state_key, encoder_slice(&sink->state));
    if (status == FLOWRING_OK && sink->has_notice)
        status = flowring_state_set(session, FLOWRING_LOCAL_STATE, notice_key(processor->state_key).text,
                                    encoder_slice(&sink->notice));
    sink->notice.size--;
    return processor_check(processor, session, status);
}

struct encoder *sink_begin_intent(struct sink *sink) {
    return begin_state(sink, sink->processor->totals);
}

bool sink_commit_intent(struct sink *sink) {
    struct flowring_session *session = sink->intent_session;

    if (!stage_state(sink, session) ||
        !processor_check(sink->processor, session, processor_commit(sink->processor, session)))
        return false;
    /* The journal is safe in order, so the commit before this one is too. */
    if (sink->is_hurrying)
        processor_tell(sink->processor, PROCESSOR_DELIVERED);
    sink->is_hurrying = false;
    return true;
}

static bool load(struct sink *sink, const char *key, struct flowring_slice *value) {
    return processor_check(
        sink->processor, sink->intent_session,
        flowring_state_get(sink->intent_session, FLOWRING_LOCAL_STATE, key, value, FLOWRING_FOREVER));
}

static bool recover(struct sink *sink) {
    struct processor *processor = sink->processor;
    struct flowring_slice notice;
    struct record_reader saved = {0};

    flowring_rollback(sink->intent_session);
    if (!load(sink, notice_key(processor->state_key).text, &notice))
        return false;
    sink->has_notice = notice.size > 0;
    encoder_fini(&sink->notice);
    encode_raw(&sink->notice, notice.data, notice.size - sink->has_notice);
    if (sink->notice.failed)
        return fail(&processor->failure, "out of memory");
    if (!load(sink, processor->state_key, &saved.rest))
        return false;
    if (saved.rest.data != NULL) {
        processor->totals.flowfiles = record_number(&saved);
        processor->totals.bytes = record_number(&saved);
    }
    sink->is_stale = flowring_state_is_stale(sink->intent_session, processor->state_key);
    return sink->type->recover(sink, &saved);
}

/* ---- Chunks ------------------------------------------------------------------------------------- */

/* Leaves the flowfile that flowring_next() last returned for the next chunk. */
static bool put_back(struct sink *sink) {
    struct flowring_flowfile *kept;

    if (!succeeded(sink, flowring_keep(sink->processor->session, &kept)))
        return false;
    flowring_release(kept);
    sink->chunk_is_full = true;
    return true;
}

/* A run knows that it is complete by its totals, in which a repeat could make up for a loss. */
static bool admit_duplicate(struct sink *sink) {
    struct processor *processor = sink->processor;

    if (processor->host->is_long_running) {
        sink->marked_count += sink->mark_advice != NULL;
        return true;
    }
    processor->met_duplicate = true;
    return fail(&processor->failure,
                "some flowfiles may have been delivered already, and there is no telling which");
}

/* Returns how soon to call it again, or -1. Bulletins are spaced, so as not to push all others out. */
static int tell_of_duplicates(struct sink *sink) {
    if (sink->untold_count == 0)
        return -1;
    uint64_t now_ns = monotonic_ns();
    if (now_ns < sink->next_telling_ns)
        return timeout_until(sink->next_telling_ns, now_ns);
    processor_report(sink->processor, "%" PRIu64 " flowfiles that it delivers are possible duplicates; %s",
                     sink->untold_count, sink->mark_advice);
    sink->untold_count = 0;
    sink->next_telling_ns = now_ns + TELLING_INTERVAL_NS;
    return -1;
}

static int idle_timeout_ms(struct sink *sink) {
    int own_ms = sink->type->due_in_ms != NULL ? sink->type->due_in_ms(sink) : -1;
    int telling_ms = tell_of_duplicates(sink);

    return own_ms < 0 || (telling_ms >= 0 && telling_ms < own_ms) ? telling_ms : own_ms;
}

static bool add_taken(struct sink *sink) {
    const struct sink_type *type = sink->type;
    const struct flowring_flowfile *flowfile;

    while (!sink->chunk_is_full && (flowfile = flowring_next(sink->processor->session)) != NULL) {
        if (type->belongs != NULL && sink->chunk.flowfiles > 0 && !type->belongs(sink, flowfile))
            return put_back(sink);
        if ((is_possible_duplicate(flowfile) && !admit_duplicate(sink)) || !type->add(sink, flowfile))
            return false;
        sink->chunk.flowfiles++;
        sink->chunk.bytes += flowfile->size;
        if (sink->chunk.bytes + sink->chunk.flowfiles * FLOWFILE_OVERHEAD_BYTES >= type->chunk_bytes ||
            sink->chunk.flowfiles == sink->count_max)
            sink->chunk_is_full = true;
    }
    return true;
}

static bool gather_chunk(struct sink *sink) {
    uint64_t due_ns = 0;

    sink->chunk = (struct totals){0};
    sink->chunk_is_full = false;
    sink->fate = CHUNK_DELIVERED;
    sink->marked_count = 0;
    if (sink->type->plan != NULL && !sink->type->plan(sink))
        return false;
    while (!processor_is_stopping(sink->processor) && !has_failed(&sink->processor->failure)) {
        bool has_begun = sink->chunk.flowfiles > 0;
        if (has_begun && (sink->chunk_is_full || monotonic_ns() >= due_ns))
            return true;
        int idle_ms = has_begun ? -1 : sink->is_hurrying ? 0 : idle_timeout_ms(sink);
        size_t count_max = sink->count_max > 0 ? sink->count_max - sink->chunk.flowfiles : TAKE_COUNT_MAX;
        enum flowring_status status =
            has_begun ? flowring_take(sink->processor->session, sink->queue, count_max, sink->type->linger_ms)
                      : processor_take(sink->processor, sink->queue, count_max, idle_ms);
        if (status == FLOWRING_AGAIN && (has_begun || idle_ms == 0))
            return true;
        if (status == FLOWRING_AGAIN)
            continue;
        if (!has_begun)
            due_ns = monotonic_ns() + CHUNK_AGE_MS_MAX * MILLISECOND_NS;
        if (!succeeded(sink, status) || !add_taken(sink))
            return false;
    }
    return false;
}

static void deliver_chunks(struct sink *sink) {
    struct processor *processor = sink->processor;

    processor_tell(processor, PROCESSOR_DELIVERED);
    while (gather_chunk(sink)) {
        struct totals totals = processor->totals;
        struct encoder own_state = {0};
        bool prepared = sink->type->prepare(sink, &own_state);
        if (sink->fate == CHUNK_DELIVERED) {
            totals_add(&totals, sink->chunk);
            sink->untold_count += sink->marked_count;
        }
        tell_of_duplicates(sink);

        /* Begun only now, because prepare() may commit an intent. */
        encode_raw(begin_state(sink, totals), own_state.data, own_state.size);
        sink->state.failed |= own_state.failed;
        encoder_fini(&own_state);
        if (!prepared)
            break;
        if (sink->fate == CHUNK_GIVEN_BACK) {
            flowring_rollback(processor->session);
            continue;
        }
        processor_count(processor, sink->chunk.flowfiles);
        sink->notice.size = 0;
        if (!stage_state(sink, processor->session))
            break;
        sink->is_hurrying = sink->chunk_is_full && sink->type->hurry != NULL &&
                            flowring_commit_async(processor->session, NULL, 0) == FLOWRING_OK &&
                            sink->type->hurry(sink);
        if (sink->is_hurrying) {
            processor->totals = totals;
            continue;
        }
        enum flowring_status status = processor_commit(processor, processor->session);
        if (status == FLOWRING_AGAIN)
            return; /* It is still under way and has the flowfiles, so there is nothing to undo. */
        if (!succeeded(sink, status))
            break;
        processor->totals = totals;
        if (sink->type->publish != NULL && !sink->type->publish(sink))
            break;
        processor_tell(processor, PROCESSOR_DELIVERED);
    }
    processor_tell_failure(processor);
    sink->is_undoing = true;
    recover(sink);
    flowring_rollback(processor->session);
}

void sink_run(struct sink *sink) {
    struct flowring_error error;

    if (flowring_session_create(sink->processor->host->node, &sink->intent_session, &error) != FLOWRING_OK)
        fail(&sink->processor->failure, "%s", error.message);
    else if (recover(sink) && sink->queue != NULL)
        deliver_chunks(sink);
    flowring_session_destroy(sink->intent_session);
    sink->next_telling_ns = 0;
    tell_of_duplicates(sink);
    encoder_fini(&sink->state);
    encoder_fini(&sink->notice);
}

/* ---- Help for sinks ----------------------------------------------------------------------------- */

bool sink_copy_content(struct sink *sink, const struct flowring_flowfile *flowfile, int fd,
                       const char *directory, const char *name) {
    struct processor *processor = sink->processor;
    struct flowring_slice piece;

    while (!processor_is_stopping(processor)) {
        enum flowring_status status = flowring_read(processor->session, flowfile, &piece, FLOWRING_FOREVER);
        if (status != FLOWRING_OK)
            return status == FLOWRING_END || succeeded(sink, status);
        if (!write_all(fd, piece))
            return fail_errno(&processor->failure, "cannot write %s/%s", directory, name);
    }
    return false;
}

bool sink_absolute_path(const char *path, char absolute[PATH_MAX]) {
    char base[PATH_MAX] = "";

    if (path[0] != '/' && getcwd(base, sizeof base) == NULL)
        return false;
    return tidy_path(text_format("%s/%s", base, path).text, absolute);
}
