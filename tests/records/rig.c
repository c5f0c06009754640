#include "tests/records/rig.h"

#include "node/program/base/files.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { STOPS_MAX = 12 };

static struct {
    struct splitter splitter;
    struct splitter_guest guest;
    struct processor processor;
    struct content content;
    uint64_t fed_offset;
    struct reading reading;
    struct encoder header;
    size_t whole_size; /* Of the records, without one that is half put. */
    int puts_left;     /* Before one fails. Negative for never. */
} rig = {.content.fd = -1};

static struct splitter_group group = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* ---- In place of a session ---- */

static void write_between(const char *marks, struct flowring_slice text) {
    encode_raw(&rig.reading.records, marks, 1);
    encode_raw(&rig.reading.records, text.data, text.size);
    encode_raw(&rig.reading.records, marks + 1, 1);
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define WRAP(name, ...)                                                                          \
    __typeof__(name) __wrap_##name;                                                              \
    enum flowring_status __wrap_##name(struct flowring_session *session __attribute__((unused)), \
                                       ##__VA_ARGS__)

WRAP(flowring_set_common_attributes, const struct flowring_attribute *attributes, size_t count) {
    rig.header.size = 0;
    if (count > 2)
        encode_raw(&rig.header, attributes[2].value.data, attributes[2].value.size);
    return FLOWRING_OK;
}

WRAP(flowring_put_begin, struct flowring_queue *queue, const struct flowring_attribute *attributes,
     size_t count, int timeout_ms) {
    (void)queue, (void)timeout_ms;
    if (rig.puts_left >= 0 && rig.puts_left-- == 0)
        return FLOWRING_FULL;
    if (rig.header.size > 0)
        write_between("{}", encoder_slice(&rig.header));
    for (size_t index = 0; index < count; index++)
        write_between("<>", attributes[index].value);
    encode_raw(&rig.reading.records, "[", 1);
    return FLOWRING_OK;
}

WRAP(flowring_put_write, struct flowring_slice content, int timeout_ms) {
    (void)timeout_ms;
    encode_raw(&rig.reading.records, content.data, content.size);
    return FLOWRING_OK;
}

__typeof__(flowring_put_end) __wrap_flowring_put_end;
enum flowring_status __wrap_flowring_put_end(struct flowring_session *session) {
    (void)session;
    encode_raw(&rig.reading.records, "]", 1);
    rig.whole_size = rig.reading.records.size;
    return FLOWRING_OK;
}

WRAP(flowring_put_flush, int timeout_ms) {
    (void)timeout_ms;
    return FLOWRING_OK;
}

WRAP(flowring_put, struct flowring_queue *queue, const struct flowring_attribute *attributes, size_t count,
     struct flowring_slice content, int timeout_ms) {
    if (__wrap_flowring_put_begin(NULL, queue, attributes, count, timeout_ms) != FLOWRING_OK)
        return FLOWRING_FULL;
    __wrap_flowring_put_write(NULL, content, timeout_ms);
    return __wrap_flowring_put_end(NULL);
}

__typeof__(processor_report) __wrap_processor_report;
void __wrap_processor_report(struct processor *processor, const char *format, ...) {
    (void)processor, (void)format;
    rig.reading.report_count++;
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* ---- Driving ---- */

struct splitter *rig_open(const struct record_format *format, struct flowring_slice input) {
    close_fd(&rig.content.fd);
    int fd = memfd_create("input", MFD_CLOEXEC);
    if (fd < 0 || !write_all(fd, input) || !content_open(&rig.content, fd, false))
        abort();
    rig.reading.records.size = rig.reading.report_count = rig.whole_size = 0;
    rig.processor.flaw_count = 0;
    rig.puts_left = -1;
    memset(group.flaws, 0, sizeof group.flaws);
    rig.guest = (struct splitter_guest){.group = &group};
    rig.splitter.processor = &rig.processor;
    rig.splitter.format = format;
    rig.splitter.guest = &rig.guest;
    return &rig.splitter;
}

struct content *rig_content(void) {
    return &rig.content;
}

struct reading *rig_reading(void) {
    rig.reading.is_misread = rig.splitter.is_misread;
    rig.reading.failure = rig.guest.failure;
    rig.reading.flaw_count = rig.processor.flaw_count;
    return &rig.reading;
}

bool rig_begin(uint64_t offset) {
    rig.reading.records.size = rig.whole_size;
    rig.guest = (struct splitter_guest){.group = &group};
    rig.fed_offset = offset;
    memset(&rig.splitter.dialect, 0, sizeof rig.splitter.dialect);
    return splitter_begin(&rig.splitter, "in", "./", "in", offset) &&
           (offset == 0 || splitter_resume(&rig.splitter, &rig.content));
}

bool rig_feed(uint64_t end) {
    while (rig.fed_offset < end) {
        size_t size;
        char *room = splitter_room(&rig.splitter, &size);
        ssize_t got = content_read(&rig.content, room, MIN(size, end - rig.fed_offset), rig.fed_offset);
        if (got <= 0)
            abort();
        rig.fed_offset += (size_t)got;
        if (!splitter_advance(&rig.splitter, (size_t)got))
            return false;
    }
    return true;
}

static size_t below(unsigned *seed, size_t bound) {
    return (size_t)rand_r(seed) % bound;
}

static bool feed_unevenly(uint64_t end, unsigned *seed) {
    size_t step_max = 1 + (end - rig.fed_offset) / (1 + below(seed, 64));

    while (rig.fed_offset < end) {
        uint64_t step = 1 + below(seed, step_max);
        if (!rig_feed(MIN(end, rig.fed_offset + step)))
            return false;
    }
    return true;
}

struct reading *rig_read(const struct record_format *format, struct flowring_slice input, unsigned seed) {
    struct splitter *splitter = rig_open(format, input);
    size_t stop_count = seed != 0 ? below(&seed, STOPS_MAX) : 0;
    uint64_t offset = 0;

    for (; stop_count > 0; stop_count--) {
        size_t reach = 1 + (input.size - offset) / (1 + below(&seed, 4));
        rig.puts_left = below(&seed, 3) == 0 ? (int)below(&seed, 4) : -1;
        if (rig_begin(offset))
            feed_unevenly(offset + below(&seed, reach), &seed);
        offset = splitter->split_offset;
    }
    rig.puts_left = -1;
    if (rig_begin(offset) && (seed != 0 ? feed_unevenly(input.size, &seed) : rig_feed(input.size)) &&
        splitter_end(splitter) && splitter_has_pending(splitter))
        abort();
    return rig_reading();
}
