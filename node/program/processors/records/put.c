#include "node/program/processors/records/put.h"

#include "node/program/base/clock.h"
#include "node/program/base/format.h"

#include <inttypes.h>

#define REPORT_PERIOD_NS (60 * SECOND_NS)

/* ---- Flaws and patterns ------------------------------------------------------------------------- */

static void lock_group(const struct splitter *splitter) {
    if (splitter->guest != NULL)
        pthread_mutex_lock(&splitter->guest->group->lock);
}

static void unlock_group(const struct splitter *splitter) {
    if (splitter->guest != NULL)
        pthread_mutex_unlock(&splitter->guest->group->lock);
}

void note_flaw(struct splitter *splitter, enum flaw flaw, const char *what) {
    struct flaw_tally *tally =
        &(splitter->guest != NULL ? splitter->guest->group->flaws : splitter->flaws)[flaw];
    uint64_t now_ns = monotonic_ns();

    if (splitter->scan.goal != GOAL_RECORDS)
        return;
    splitter->processor->flaw_count++;
    lock_group(splitter);
    tally->count++;
    if (now_ns >= tally->quiet_until_ns) {
        tally->quiet_until_ns = now_ns + REPORT_PERIOD_NS;
        tally->reported_count = tally->count;
        processor_report(splitter->processor, "in the record at byte %" PRIu64 " of %s, %s (%s so far)",
                         splitter->split_offset, splitter->input_name, what, format_count(tally->count).text);
    }
    unlock_group(splitter);
}

void splitter_report_flaws(struct splitter *splitter) {
    static const char *const what[FLAW_COUNT] = {[FLAW_PATTERN] = "made a pattern give up",
                                                 [FLAW_ENCODING] = "held bytes that are no character",
                                                 [FLAW_QUOTE] = "had a quote that is not closed"};

    for (size_t flaw = 0; flaw < FLAW_COUNT; flaw++) {
        struct flaw_tally *tally = &splitter->flaws[flaw];
        if (tally->count > tally->reported_count)
            processor_report(splitter->processor, "in all, %s records %s", format_count(tally->count).text,
                             what[flaw]);
        tally->reported_count = tally->count;
    }
}

static void match(struct splitter *splitter, struct extractor *patterns, struct flowring_slice content,
                  bool whole, struct extracted *found) {
    struct failure cause;

    cause.message[0] = '\0';
    lock_group(splitter);
    bool is_matched = extract(patterns, content, whole, found, &cause);
    unlock_group(splitter);
    if (!is_matched)
        note_flaw(splitter, FLAW_PATTERN, cause.message);
}

bool starts_record(struct splitter *splitter, struct flowring_slice line, bool whole) {
    struct extracted found;

    match(splitter, splitter->format->record_start, line, whole, &found);
    return found.count > 0;
}

/* ---- Statuses ----------------------------------------------------------------------------------- */

static bool is_running(struct flowring_node *node) {
    struct flowring_node_status status = {.size = sizeof status};
    return flowring_node_status_get(node, &status, NULL) == FLOWRING_OK;
}

/* Attributes are bounded here, so room is the one limit that an input can pass. */
static bool check(struct splitter *splitter, enum flowring_status status) {
    struct processor *processor = splitter->processor;

    if (splitter->guest != NULL) {
        splitter->guest->status = status;
        return false;
    }
    if (status != FLOWRING_TOO_LARGE && (status != FLOWRING_SYSTEM || !is_running(processor->host->node)))
        return processor_check(processor, splitter->session, status);
    splitter->refusal = status;
    if (flowring_room_bytes(processor->host->node) == UINT64_MAX)
        return fail(splitter->failure,
                    "%s needs more memory than max-session-bytes allows; raise that, or choose another "
                    "durability",
                    splitter->input_name);
    return fail(splitter->failure, "cannot take in %s: %s", splitter->input_name,
                flowring_session_error(splitter->session));
}

bool put_succeeded(struct splitter *splitter, enum flowring_status status) {
    return status == FLOWRING_OK || check(splitter, status);
}

static bool retries(const struct splitter *splitter, enum flowring_status status) {
    return processor_retries(splitter->processor, status) && splitter->guest == NULL;
}

/* ---- Putting ------------------------------------------------------------------------------------ */

struct attributes {
    const struct flowring_attribute *items;
    size_t count;
};

/* A package has its own filename and path. Other common attributes win over it, as do those of patterns. */
static bool merge_with_package(struct splitter *splitter, struct attributes *own) {
    struct package_reader *package = &splitter->package;

    for (size_t index = 2; index < splitter->common_count; index++)
        package_remove_attribute(package, splitter->common[index].name);
    for (size_t index = 0; index < own->count; index++)
        if (!package_set_attribute(package, own->items[index]))
            return fail(splitter->failure,
                        "the flowfile at byte %" PRIu64
                        " of %s has no room for more attributes; extract fewer",
                        package->record_offset, splitter->input_name);
    *own = (struct attributes){package->attributes, package->attribute_count};
    return true;
}

static inline bool find_attributes(struct splitter *splitter, struct flowring_slice content, bool whole,
                                   struct extracted *found, struct attributes *own) {
    found->count = 0;
    if (splitter->format->extractor != NULL)
        match(splitter, splitter->format->extractor, content, whole, found);
    *own = (struct attributes){found->attributes, found->count};
    return splitter->format->split != SPLIT_PACKAGE || merge_with_package(splitter, own);
}

bool put_piece(struct splitter *splitter, struct flowring_slice piece) {
    enum flowring_status status;

    if (splitter->skips_record)
        return true;
    if (!splitter->streaming) {
        struct extracted found;
        struct attributes own;
        if (!find_attributes(splitter, piece, false, &found, &own))
            return false;
        do
            status = flowring_put_begin(splitter->session, splitter->queue, own.items, own.count,
                                        splitter->timeout_ms);
        while (retries(splitter, status));
        if (!put_succeeded(splitter, status))
            return false;
        splitter->streaming = true;
    }
    do
        status = flowring_put_write(splitter->session, piece, splitter->timeout_ms);
    while (retries(splitter, status));
    splitter->put.bytes += piece.size;
    return put_succeeded(splitter, status);
}

/* Hands over what is put so far, so that a lack of room is blamed on the flowfile that causes it. */
static bool flush(struct splitter *splitter) {
    enum flowring_status status;

    do
        status = flowring_put_flush(splitter->session, splitter->timeout_ms);
    while (retries(splitter, status));
    return put_succeeded(splitter, status);
}

static inline bool put_whole(struct splitter *splitter, struct flowring_slice content) {
    enum flowring_status status;
    struct extracted found;
    struct attributes own;

    if (!find_attributes(splitter, content, true, &found, &own))
        return false;
    do
        status = flowring_put(splitter->session, splitter->queue, own.items, own.count, content,
                              splitter->timeout_ms);
    while (retries(splitter, status));
    if (!put_succeeded(splitter, status) || (content.size > SPLITTER_READ_BYTES_MAX && !flush(splitter)))
        return false;
    totals_add(&splitter->put, (struct totals){1, content.size});
    return true;
}

bool put_final(struct splitter *splitter, struct flowring_slice content) {
    if (splitter->skips_record) {
        splitter->skips_record = false;
        return true;
    }
    if (!splitter->streaming)
        return put_whole(splitter, content);
    bool ended = put_piece(splitter, content) && put_succeeded(splitter, flowring_put_end(splitter->session));
    splitter->streaming = false;
    if (!ended || !flush(splitter))
        return false;
    splitter->put.flowfiles++;
    return true;
}

bool put_plain_lines(struct splitter *splitter, const char *fresh) {
    const char *line = splitter->window + (splitter->split_offset - splitter->window_offset);
    const char *end = splitter->window + splitter->filled;

    for (const char *lf; (lf = memchr(fresh, '\n', (size_t)(end - fresh))) != NULL; fresh = line = lf + 1) {
        size_t size = (size_t)(lf - line);
        if (!put_whole(splitter, (struct flowring_slice){line, size - (size > 0 && lf[-1] == '\r')}))
            return false;
        splitter->split_offset += size + 1;
    }
    return true;
}
