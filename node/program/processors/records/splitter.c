#include "node/program/processors/records/splitter.h"

#include <inttypes.h>

/* Large enough to make system calls rare, and small enough to be in the cache still when it is split. */
enum { READ_BYTES_MAX = 256 * 1024 };

enum { COMMIT_BYTES_MIN = 64 * 1024, COMMIT_BYTES_MAX = 4 * 1024 * 1024, COMMITS_PER_DISK = 4 };

uint64_t splitter_commit_bytes(const struct splitter *splitter) {
    uint64_t share = flowring_room_bytes(splitter->processor->host->node) / COMMITS_PER_DISK;
    return MAX(COMMIT_BYTES_MIN, MIN(share, COMMIT_BYTES_MAX));
}

static bool is_running(struct flowring_node *node) {
    struct flowring_node_status status = {.size = sizeof status};
    return flowring_node_status_get(node, &status, NULL) == FLOWRING_OK;
}

/* Attributes are bounded here, so room is the one limit that an input can pass. */
static bool check(struct splitter *splitter, enum flowring_status status) {
    struct processor *processor = splitter->processor;

    if (status != FLOWRING_TOO_LARGE && (status != FLOWRING_SYSTEM || !is_running(processor->host->node)))
        return processor_check(processor, processor->session, status);
    splitter->refusal = status;
    if (flowring_room_bytes(processor->host->node) == UINT64_MAX)
        return fail(&processor->failure,
                    "%s needs more memory than max-session-bytes allows; raise that, or choose another "
                    "durability",
                    splitter->input_name);
    return fail(&processor->failure, "cannot take in %s: %s", splitter->input_name,
                flowring_session_error(processor->session));
}

static bool succeeded(struct splitter *splitter, enum flowring_status status) {
    return status == FLOWRING_OK || check(splitter, status);
}

bool splitter_begin(struct splitter *splitter, const char *name, const char *path_attribute,
                    const char *filename_attribute, uint64_t offset) {
    const struct flowring_attribute common[] = {
        {flowring_text("filename"), flowring_text(filename_attribute)},
        {flowring_text("path"), flowring_text(path_attribute)},
    };

    splitter->input_name = name;
    splitter->split_offset = splitter->window_offset = offset;
    splitter->filled = 0;
    splitter->refusal = FLOWRING_OK;
    splitter->streaming = false;
    package_reader_init(&splitter->package, offset);
    return succeeded(splitter, flowring_set_common_attributes(splitter->processor->session, common, 2));
}

char *splitter_room(struct splitter *splitter, size_t *size) {
    *size = MIN(sizeof splitter->window - splitter->filled, READ_BYTES_MAX);
    return splitter->window + splitter->filled;
}

static bool find_attributes(const struct splitter *splitter, struct flowring_slice content, bool whole,
                            struct extracted *found) {
    struct failure cause;

    found->count = 0;
    cause.message[0] = '\0';
    if (splitter->extractor == NULL || extract(splitter->extractor, content, whole, found, &cause))
        return true;
    splitter->processor->pattern_gave_up = true;
    uint64_t offset = splitter->window_offset + (uint64_t)((const char *)content.data - splitter->window);
    return fail(&splitter->processor->failure, "at byte %" PRIu64 " of %s, %s", offset, splitter->input_name,
                cause.message);
}

struct attributes {
    const struct flowring_attribute *items;
    size_t count;
};

/* The attributes that patterns have found win over a package's. */
static bool choose_attributes(struct splitter *splitter, const struct extracted *found,
                              struct attributes *chosen) {
    struct package_reader *package = &splitter->package;

    *chosen = (struct attributes){found->attributes, found->count};
    if (splitter->split != SPLIT_PACKAGE)
        return true;
    for (size_t index = 0; index < found->count; index++)
        if (!package_set_attribute(package, found->attributes[index]))
            return fail(&splitter->processor->failure,
                        "the flowfile at byte %" PRIu64
                        " of %s has no room for more attributes; extract fewer",
                        package->record_offset, splitter->input_name);
    *chosen = (struct attributes){package->attributes, package->attribute_count};
    return true;
}

/* Streams part of a flowfile, and begins one if none is under way. */
static bool put_piece(struct splitter *splitter, struct flowring_slice piece) {
    struct processor *processor = splitter->processor;
    enum flowring_status status;

    if (!splitter->streaming) {
        struct extracted found;
        struct attributes own;
        if (!find_attributes(splitter, piece, false, &found) || !choose_attributes(splitter, &found, &own))
            return false;
        do
            status = flowring_put_begin(processor->session, splitter->queue, own.items, own.count,
                                        PROCESSOR_TICK_MS);
        while (processor_retries(processor, status));
        if (!succeeded(splitter, status))
            return false;
        splitter->streaming = true;
    }
    do
        status = flowring_put_write(processor->session, piece, PROCESSOR_TICK_MS);
    while (processor_retries(processor, status));
    splitter->put.bytes += piece.size;
    return succeeded(splitter, status);
}

/* Hands over what is put so far, so that a lack of room is blamed on the flowfile that causes it. */
static bool flush(struct splitter *splitter) {
    enum flowring_status status;

    do
        status = flowring_put_flush(splitter->processor->session, PROCESSOR_TICK_MS);
    while (processor_retries(splitter->processor, status));
    return succeeded(splitter, status);
}

/* Puts a whole flowfile, or the last piece of the one under way. */
static bool put_final(struct splitter *splitter, struct flowring_slice content) {
    struct processor *processor = splitter->processor;
    enum flowring_status status;
    struct extracted found;
    struct attributes own;

    splitter->put.flowfiles++;
    if (splitter->streaming) {
        bool ended =
            put_piece(splitter, content) && succeeded(splitter, flowring_put_end(processor->session));
        splitter->streaming = false;
        return ended && flush(splitter);
    }
    if (!find_attributes(splitter, content, true, &found) || !choose_attributes(splitter, &found, &own))
        return false;
    do
        status = flowring_put(processor->session, splitter->queue, own.items, own.count, content,
                              PROCESSOR_TICK_MS);
    while (processor_retries(processor, status));
    splitter->put.bytes += content.size;
    return succeeded(splitter, status) && (content.size <= READ_BYTES_MAX || flush(splitter));
}

static void slide_window(struct splitter *splitter, size_t size) {
    splitter->filled -= size;
    splitter->window_offset += size;
    memmove(splitter->window, splitter->window + size, splitter->filled);
}

/* The bytes before `fresh` are known to hold no LF. */
static bool put_lines(struct splitter *splitter, const char *fresh) {
    const char *line = splitter->window;
    const char *end = splitter->window + splitter->filled;

    for (const char *lf; (lf = memchr(fresh, '\n', (size_t)(end - fresh))) != NULL; fresh = line = lf + 1) {
        size_t size = (size_t)(lf - line) - (lf > line && lf[-1] == '\r');
        if (!put_final(splitter, (struct flowring_slice){line, size}))
            return false;
    }
    if (line > splitter->window) {
        slide_window(splitter, (size_t)(line - splitter->window));
        splitter->split_offset = splitter->window_offset;
    }
    return true;
}

/* Leaves nothing in the window but content whose end has yet to come. */
static bool put_records(struct splitter *splitter) {
    struct package_reader *package = &splitter->package;
    struct flowring_slice rest = {splitter->window, splitter->filled};

    while (package_find_content(package, &rest) && package->left_size <= rest.size) {
        size_t size = package->left_size;
        if (!put_final(splitter, (struct flowring_slice){rest.data, size}))
            return false;
        package_pass_content(package, size);
        rest = (struct flowring_slice){(const char *)rest.data + size, rest.size - size};
    }
    if (rest.size < splitter->filled)
        slide_window(splitter, splitter->filled - rest.size);
    splitter->split_offset = package->record_offset;
    return package->damage == NULL ||
           package_fail(package, splitter->input_name, &splitter->processor->failure);
}

bool splitter_advance(struct splitter *splitter, size_t size) {
    const char *fresh = splitter->window + splitter->filled;

    splitter->filled += size;
    if (splitter->split == SPLIT_LINES && !put_lines(splitter, fresh))
        return false;
    if (splitter->split == SPLIT_PACKAGE && !put_records(splitter))
        return false;
    if (splitter->filled < sizeof splitter->window)
        return true;

    /* The last byte stays behind: it may be the CR of a CR LF. */
    struct flowring_slice piece = {splitter->window, splitter->filled - 1};
    if (!put_piece(splitter, piece))
        return false;
    if (splitter->split == SPLIT_PACKAGE)
        package_pass_content(&splitter->package, piece.size);
    slide_window(splitter, piece.size);
    return true;
}

bool splitter_end(struct splitter *splitter) {
    if (splitter->split == SPLIT_PACKAGE)
        return package_end(&splitter->package) ||
               package_fail(&splitter->package, splitter->input_name, &splitter->processor->failure);
    if (splitter->split == SPLIT_LINES && splitter->filled == 0)
        return true;
    return put_final(splitter, (struct flowring_slice){splitter->window, splitter->filled});
}
