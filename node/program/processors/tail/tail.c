/*
 * Decides when to look. A scan lists every name, and between scans only the known files are asked for their
 * size. inotify brings either forward, but hears nothing of what another machine writes, so both are also
 * polled for, each the less often the more it costs.
 */
#include "node/program/processors/tail/tail.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#define POLL_NS (250 * MILLISECOND_NS)
#define SCAN_PAUSE_NS SECOND_NS
#define UNSTEADY_PAUSE_NS (10 * MILLISECOND_NS)

/* Of pause to cost. */
enum { BUSY_RATIO = 4, POLL_RATIO = 50, SCAN_RATIO = 200 };

#define TAIL_OF(pointer) CONTAINER_OF(pointer, struct tail, reader)

static int open_file(struct reader *reader, const struct watched_file *file) {
    return tail_open(TAIL_OF(reader), &file->seen);
}

/* Whether an older part has been found to hold what was being read, so that all since then is due. */
static bool follows_unread_part(const struct reader *reader, const struct watched_file *part) {
    ARRAY_EACH (each, &reader->files) {
        const struct known_file *known = (*each)->known;
        if (*each == part)
            break;
        if (known != NULL && (*each)->seen.family == part->seen.family && (*each)->has_taken_live_row)
            return true;
    }
    return false;
}

/* Parts from before the source's time are history. */
static struct first_look first_look(struct reader *reader, struct watched_file *file) {
    struct tail *tail = TAIL_OF(reader);
    bool is_first_run = reader->catalog.is_new && !tail->legacy.is_present;

    if (!file->seen.is_part)
        return (struct first_look){.kind = is_first_run && tail->config->starts_at_end ? FIRST_FROM_END
                                                                                       : FIRST_READ};
    bool is_history = is_first_run || (tail->legacy.is_present ? tail_legacy_has_passed(tail, file)
                                                               : !follows_unread_part(reader, file));
    return (struct first_look){.kind = is_history ? FIRST_SKIP : FIRST_READ};
}

static const struct reader_ops TAIL_OPS = {open_file, tail_compare, first_look, NULL};

static void refresh(struct tail *tail) {
    ARRAY_EACH (each, &tail->reader.files) {
        struct watched_file *file = *each;
        struct file_facts facts;
        bool is_there = file->is_stray ? facts_get(file->fd, "", AT_EMPTY_PATH, &facts)
                                       : facts_get(AT_FDCWD, file->seen.path, AT_STATX_FORCE_SYNC, &facts);
        reader_refresh(&tail->reader, file, is_there ? &facts : NULL);
    }
}

/* Returns false if it cannot tell what has happened. */
static bool hear_events(struct tail *tail, bool *has_new_names) {
    _Alignas(struct inotify_event) char events[16 * 1024];
    ssize_t size = read(tail->notify_fd, events, sizeof events);

    for (const char *at = events; at < events + MAX(size, 0);) {
        const struct inotify_event *event = (const void *)at;
        *has_new_names |= !(event->mask & IN_MODIFY);
        at += sizeof *event + event->len;
    }
    return size >= 0 || errno == EAGAIN || tail->notify_fd < 0 ||
           fail_errno(&tail->reader.processor->failure, "cannot watch %s", tail->config->path);
}

struct pace {
    uint64_t scanned_ns;
    uint64_t scan_cost_ns;
    uint64_t refresh_cost_ns;
    bool has_new_names;
};

static uint64_t scan_due_ns(const struct tail *tail, const struct pace *pace) {
    const struct reader *reader = &tail->reader;
    uint64_t earliest_ns = pace->scanned_ns + MAX(UNSTEADY_PAUSE_NS, BUSY_RATIO * pace->scan_cost_ns);
    uint64_t latest_ns = pace->scanned_ns + MAX(reader->files.count > 0 ? SCAN_PAUSE_NS : POLL_NS,
                                                SCAN_RATIO * pace->scan_cost_ns);

    return reader->needs_scan || pace->has_new_names ? earliest_ns
                                                     : MAX(earliest_ns, MIN(latest_ns, reader->scan_due_ns));
}

/* A refused commit must be heard of now, not when the next line comes. */
static bool await_change(struct tail *tail, const struct pace *pace) {
    struct reader *reader = &tail->reader;
    uint64_t now_ns = monotonic_ns();
    uint64_t due_ns = MIN(MIN(scan_due_ns(tail, pace), reader->due_ns),
                          now_ns + MAX(POLL_NS, POLL_RATIO * pace->refresh_cost_ns));
    uint64_t rest_ms = BUSY_RATIO * pace->refresh_cost_ns / MILLISECOND_NS;

    return committer_await(&reader->catalog.committer) &&
           (rest_ms == 0 || processor_wait(reader->processor, -1, (int)rest_ms) != WAIT_STOP) &&
           processor_wait(reader->processor, reader->needs_scan ? -1 : tail->notify_fd,
                          timeout_until(due_ns, monotonic_ns())) != WAIT_STOP;
}

static bool step(struct tail *tail, struct pace *pace) {
    struct reader *reader = &tail->reader;
    bool has_more = false;

    if (!hear_events(tail, &pace->has_new_names))
        return false;
    uint64_t start_ns = thread_cpu_ns();
    if (monotonic_ns() < scan_due_ns(tail, pace)) {
        refresh(tail);
        pace->refresh_cost_ns = thread_cpu_ns() - start_ns;
    }
    if (monotonic_ns() >= scan_due_ns(tail, pace)) {
        if (!tail_scan(tail))
            return false;
        *pace = (struct pace){monotonic_ns(), thread_cpu_ns() - start_ns, pace->refresh_cost_ns, false};

        /* A listing can miss a file that is renamed meanwhile. */
        bool has_events = poll(&(struct pollfd){tail->notify_fd, POLLIN, 0}, 1, 0) > 0;
        if (has_events && !hear_events(tail, &pace->has_new_names))
            return false;
        if (has_events)
            refresh(tail);
    }
    reader->needs_scan |= pace->has_new_names;
    if (!reader->is_first_look && !reader_read(reader, &has_more))
        return false;
    return has_more ? !processor_is_stopping(reader->processor) : await_change(tail, pace);
}

static uint64_t digest_selection(const struct tail_config *config) {
    uint64_t digest =
        reader_name_of(config->path) ^ (config->rotated != NULL ? reader_name_of(config->rotated) / 2 : 0);

    for (const char *const *glob = config->exclude; glob != NULL && *glob != NULL; glob++)
        digest += reader_name_of(*glob);
    return digest;
}

void tail_main(struct processor *processor, const void *settings) {
    const struct tail_config *config = settings;
    struct tail *tail = calloc(1, sizeof *tail);
    struct record_reader earlier;
    struct pace pace = {0};

    if (tail == NULL) {
        fail(&processor->failure, "out of memory");
        return;
    }
    struct reader *reader = &tail->reader;
    tail->config = config;
    tail->notify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    reader->ops = &TAIL_OPS;
    reader->processor = processor;
    reader->follows = true;
    reader->settle_ns = config->settle_ns;
    reader->forget_ns = config->forget_ns;
    reader->selection = digest_selection(config);

    for (bool goes_on = reader_open(reader, config->to.handle, &config->format, &earlier) &&
                        (earlier.rest.data == NULL || tail_migrate(tail, &earlier));
         goes_on;)
        goes_on = step(tail, &pace);
    reader_close(reader);
    close_fd(&tail->notify_fd);
    free(tail);
}
