#include "node/program/processors/records/splitter.h"

#include "node/program/processors/records/lines.h"
#include "node/program/processors/records/put.h"

#include <stdio.h>

enum { COMMIT_BYTES_MIN = 64 * 1024, COMMIT_BYTES_MAX = 4 * 1024 * 1024, COMMITS_PER_DISK = 4 };

/* For finding a header or a last line, which are seldom long. */
enum { SEARCH_BYTES = 16 * 1024 };

uint64_t splitter_commit_bytes(const struct splitter *splitter) {
    uint64_t share = flowring_room_bytes(splitter->processor->host->node) / COMMITS_PER_DISK;
    return MAX(COMMIT_BYTES_MIN, MIN(share, COMMIT_BYTES_MAX));
}

static bool is_text(const struct splitter *splitter) {
    return split_is_text(splitter->format->split);
}

/* ---- Beginning ---------------------------------------------------------------------------------- */

static bool reset(struct splitter *splitter, const char *name, uint64_t offset) {
    struct splitter_guest *guest = splitter->guest;

    splitter->session = guest != NULL ? guest->session : splitter->processor->session;
    splitter->failure = guest != NULL ? &guest->failure : &splitter->processor->failure;
    splitter->timeout_ms = guest != NULL ? guest->timeout_ms : PROCESSOR_TICK_MS;
    splitter->input_name = name;
    splitter->split_offset = splitter->window_offset = offset;
    splitter->filled = 0;
    splitter->refusal = FLOWRING_OK;
    splitter->streaming = splitter->skips_record = splitter->is_misread = false;
    splitter->scan = (struct line_scan){0};
    splitter->decoder = (struct text_decoder){0};
    if (splitter->format->split == SPLIT_PACKAGE)
        package_reader_init(&splitter->package, offset);
    return !is_text(splitter) || lines_begin(splitter);
}

enum flowring_status splitter_lend_common(struct splitter *splitter, struct flowring_attribute *common,
                                          size_t count) {
    splitter->common = common;
    splitter->common_count = count;
    return flowring_set_common_attributes(splitter->session, common, count);
}

enum flowring_status splitter_set_common(struct splitter *splitter, const struct flowring_attribute *common,
                                         size_t count) {
    ASSERT(count < SPLITTER_COMMON_MAX, "there is room for the CSV header too");
    memcpy(splitter->own_common, common, count * sizeof *common);
    return splitter_lend_common(splitter, splitter->own_common, count);
}

bool splitter_begin(struct splitter *splitter, const char *name, const char *path_attribute,
                    const char *filename_attribute, uint64_t offset) {
    struct flowring_attribute common[] = {
        {flowring_text("filename"), flowring_text(filename_attribute)},
        {flowring_text("path"), flowring_text(path_attribute)},
    };

    for (size_t index = 0; splitter->format->split == SPLIT_CSV && index < COUNT_OF(common); index++) {
        snprintf(splitter->names[index], PATH_MAX, "%s", (const char *)common[index].value.data);
        common[index].value = flowring_text(splitter->names[index]);
    }
    return reset(splitter, name, offset) &&
           put_succeeded(splitter, splitter_set_common(splitter, common, COUNT_OF(common)));
}

static bool read_mark(struct splitter *splitter, struct content *content) {
    struct flowring_slice start;
    bool is_sure;

    if (!content_peek(content, MARK_BYTES_MAX, &start))
        return content_fail(content, splitter->input_name, splitter->failure);
    mark_find(start, &is_sure);
    return (!is_sure && splitter->split_offset == 0) || lines_heed_mark(splitter, start);
}

/* Reads the input's first `size` bytes only until the goal is reached, and puts nothing. */
static bool read_start(struct splitter *splitter, struct content *content, uint64_t size,
                       enum scan_goal goal) {
    ssize_t got = 1;

    lines_seek(splitter, 0);
    splitter->scan.goal = goal;
    while (got > 0 && !(goal == GOAL_HEADER ? splitter->scan.has_header : splitter->scan.has_line_end)) {
        size_t room_size;
        char *room = splitter_room(splitter, &room_size);
        room_size = MIN(room_size, SEARCH_BYTES);
        if (room_size == 0)
            break;
        got = content_read(content, room, MIN(room_size, size - fed_offset(splitter)), fed_offset(splitter));
        if (got < 0)
            return content_fail(content, splitter->input_name, splitter->failure);
        if (!(got > 0 ? splitter_advance(splitter, (size_t)got) : splitter_end(splitter)))
            return false;
    }
    splitter->scan.goal = GOAL_RECORDS;
    return true;
}

bool splitter_probe(struct splitter *splitter, const char *name, struct content *content) {
    return reset(splitter, name, 0) &&
           (!is_text(splitter) || read_start(splitter, content, UINT64_MAX, GOAL_LINE_END));
}

bool splitter_resume(struct splitter *splitter, struct content *content) {
    uint64_t offset = splitter->split_offset;

    if (!is_text(splitter))
        return true;
    bool is_read = splitter->format->split == SPLIT_CSV && offset > 0
                       ? read_start(splitter, content, offset, GOAL_HEADER)
                       : read_mark(splitter, content);
    lines_seek(splitter, offset);
    return is_read;
}

size_t splitter_zeros_max(const struct splitter *splitter) {
    return record_format_zeros_max_in(splitter->format, splitter->dialect.unit_size);
}

bool splitter_last_boundary(struct splitter *splitter, struct content *content, uint64_t size,
                            uint64_t *offset) {
    const struct dialect *dialect = &splitter->dialect;

    *offset = is_text(splitter) ? 0 : size;
    if (!reset(splitter, "the file", 0) || (is_text(splitter) && !read_mark(splitter, content)))
        return false;
    for (uint64_t end = size; is_text(splitter) && end >= dialect->delimiter_size;) {
        uint64_t start = end - MIN(end, SEARCH_BYTES);
        ssize_t got = content_read(content, splitter->window, end - start, start);
        if (got < 0)
            return content_fail(content, splitter->input_name, splitter->failure);
        for (size_t at = (size_t)got; at >= dialect->delimiter_size; at--)
            if ((start + at) % dialect->unit_size == 0 &&
                memcmp(splitter->window + at - dialect->delimiter_size, dialect->delimiter,
                       dialect->delimiter_size) == 0) {
                *offset = start + at;
                return true;
            }
        end = start + dialect->delimiter_size - 1;
    }
    return true;
}

/* ---- Splitting ---------------------------------------------------------------------------------- */

char *splitter_room(struct splitter *splitter, size_t *size) {
    *size = MIN(sizeof splitter->window - splitter->filled, SPLITTER_READ_BYTES_MAX);
    return splitter->window + splitter->filled;
}

/* Leaves nothing in the window but content whose end has yet to come. */
static bool unpack(struct splitter *splitter) {
    struct package_reader *package = &splitter->package;
    struct flowring_slice rest = {splitter->window, splitter->filled};

    while (package_find_content(package, &rest) && package->left_size <= rest.size) {
        size_t size = package->left_size;
        if (!put_final(splitter, (struct flowring_slice){rest.data, size}))
            return false;
        package_pass_content(package, size);
        splitter->split_offset = package->record_offset;
        rest = (struct flowring_slice){(const char *)rest.data + size, rest.size - size};
    }
    slide_window(splitter, fed_offset(splitter) - rest.size);
    return package->damage == NULL || package_fail(package, splitter->input_name, splitter->failure);
}

static bool split_bytes(struct splitter *splitter) {
    bool is_package = splitter->format->split == SPLIT_PACKAGE;

    if (is_package && !unpack(splitter))
        return false;
    if (splitter->filled < sizeof splitter->window)
        return true;
    if (!put_piece(splitter, (struct flowring_slice){splitter->window, splitter->filled}))
        return false;
    if (is_package)
        package_pass_content(&splitter->package, splitter->filled);
    slide_window(splitter, fed_offset(splitter));
    return true;
}

static bool end_bytes(struct splitter *splitter) {
    if (splitter->format->split == SPLIT_PACKAGE)
        return package_end(&splitter->package) ||
               package_fail(&splitter->package, splitter->input_name, splitter->failure);
    if (!put_final(splitter, (struct flowring_slice){splitter->window, splitter->filled}))
        return false;
    splitter->split_offset = fed_offset(splitter);
    return true;
}

static bool split(struct splitter *splitter, enum input_state state) {
    uint64_t count_before = splitter->put.flowfiles;
    bool is_split = is_text(splitter)        ? lines_split(splitter, state)
                    : state == INPUT_GOES_ON ? split_bytes(splitter)
                                             : state == INPUT_PAUSED || end_bytes(splitter);

    if (splitter->put.flowfiles > count_before && splitter->processor->is_source)
        processor_count(splitter->processor, splitter->put.flowfiles - count_before);
    return is_split;
}

bool splitter_advance(struct splitter *splitter, size_t size) {
    splitter->filled += size;
    return split(splitter, INPUT_GOES_ON);
}

bool splitter_flush(struct splitter *splitter) {
    return split(splitter, INPUT_PAUSED);
}

bool splitter_end(struct splitter *splitter) {
    return split(splitter, INPUT_ENDED);
}
