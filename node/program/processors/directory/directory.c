/*
 * Decides when to scan. A scan looks at every file, so between scans only the folders are watched, and each
 * kind of look is spaced by what it cost. Polling is the one way that also works on shared storage.
 */
#include "node/program/processors/directory/directory.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/processors/directory/entry.h"

#include <stdio.h>

/* The clock that stamps files moves in ticks, so a file may be written without a new time for so long. */
#define TICK_NS (50 * MILLISECOND_NS)

enum {
    GLANCE_PAUSE_MS = 250,
    IDLE_SCAN_PAUSE_MS = 2000, /* Only a scan finds a file that was rewritten in place. */
    BUSY_SCAN_PAUSE_MS = 50,
    IDLE_RATIO = 400, /* Of pause to cost, while nothing is known to have changed. */
    BUSY_RATIO = 3,
};

/* ---- For the reader ---- */

int directory_folder_of(struct directory *directory, const struct sighting *seen) {
    char *path = directory->last_folder.path;
    size_t length = folder_length_of(seen);

    if (directory->last_folder.fd < 0 || strlen(path) != length || memcmp(path, seen->key, length) != 0) {
        close_fd(&directory->last_folder.fd);
        (void)snprintf(path, PATH_MAX, "%.*s", (int)length, seen->key);
        directory->last_folder.fd = tree_open_folder(&directory->tree, path);
    }
    return directory->last_folder.fd;
}

static int open_file(struct reader *reader, const struct watched_file *file) {
    struct directory *directory = DIRECTORY_OF(reader);
    struct folder folder = {directory_folder_of(directory, &file->seen), directory->last_folder.path};
    int fd =
        folder.fd >= 0 ? entry_open(&directory->tree, folder, file->seen.filename, file->seen.is_link) : -1;

    if (fd < 0 && (errno == ELOOP || errno == ENOTDIR || tree_refusal(errno) != NULL))
        errno = ENOENT;
    return fd;
}

/* A folder's files come before its folders. */
static int compare(const void *left, const void *right) {
    const struct sighting *a = &(*(struct watched_file *const *)left)->seen;
    const struct sighting *b = &(*(struct watched_file *const *)right)->seen;
    int order = (a->folder[0] != '.') - (b->folder[0] != '.');

    if (order == 0)
        order = strcmp(a->folder, b->folder);
    return order != 0 ? order : strcmp(a->filename, b->filename);
}

static struct first_look first_look(struct reader *reader, struct watched_file *file) {
    struct directory *directory = DIRECTORY_OF(reader);

    if (!directory->earlier.is_present)
        return (struct first_look){.kind = FIRST_READ};
    int folder_fd = directory_folder_of(directory, &file->seen);
    return watermarks_judge(&directory->earlier, reader, folder_fd, directory->last_folder.path, &file->seen);
}

static const struct reader_ops DIRECTORY_OPS = {open_file, compare, first_look, directory_dispose};

/* ---- The pace ---- */

static uint64_t pause_ns(uint64_t least_ms, uint64_t ratio, uint64_t cost_ns) {
    return MAX(least_ms * MILLISECOND_NS, ratio * cost_ns);
}

static bool wait_until(struct processor *processor, uint64_t due_ns) {
    do
        if (processor_wait(processor, -1, timeout_until(due_ns, monotonic_ns())) == WAIT_STOP)
            return false;
    while (monotonic_ns() < due_ns);
    return true;
}

static bool await_reason_to_scan(const struct directory *directory) {
    const struct reader *reader = &directory->reader;
    uint64_t now_ns = monotonic_ns();
    uint64_t earliest_ns = now_ns + pause_ns(BUSY_SCAN_PAUSE_MS, BUSY_RATIO, directory->scan_cost_ns);
    uint64_t due_ns = reader->needs_scan ? now_ns : MIN(reader->scan_due_ns, reader->due_ns);
    uint64_t latest_ns =
        MIN(now_ns + pause_ns(IDLE_SCAN_PAUSE_MS, IDLE_RATIO, directory->scan_cost_ns), due_ns);

    for (uint64_t glance_ns = earliest_ns; glance_ns < latest_ns;) {
        if (!wait_until(reader->processor, glance_ns))
            return false;
        uint64_t start_ns = thread_cpu_ns();
        if (directory_has_changed(directory))
            return true;
        glance_ns = monotonic_ns() + pause_ns(GLANCE_PAUSE_MS, IDLE_RATIO, thread_cpu_ns() - start_ns);
    }
    return wait_until(reader->processor, MAX(earliest_ns, latest_ns));
}

static bool take_round(struct directory *directory) {
    struct reader *reader = &directory->reader;
    const struct directory_config *config = directory->config;

    reader_begin_scan(reader);
    if (!tree_open(&directory->tree, reader->processor->host, config->path, config->links)) {
        reader_tell_errno(reader, "read", config->path);
        encoder_reset(&directory->folders);
        return true;
    }
    bool goes_on = directory_scan(directory);
    for (bool has_more = !reader->is_first_look; goes_on && has_more;)
        goes_on = reader_read(reader, &has_more) && !processor_is_stopping(reader->processor);
    close_fd(&directory->last_folder.fd);
    tree_close(&directory->tree);
    return goes_on && committer_await(&reader->catalog.committer);
}

void directory_main(struct processor *processor, const void *settings) {
    const struct directory_config *config = settings;
    struct directory *directory = calloc(1, sizeof *directory);
    struct record_reader earlier;

    if (directory == NULL) {
        fail(&processor->failure, "out of memory");
        return;
    }
    struct reader *reader = &directory->reader;
    directory->config = config;
    directory->last_folder.fd = -1;
    reader->ops = &DIRECTORY_OPS;
    reader->processor = processor;
    reader->disposes = config->after != AFTER_KEEP;
    reader->settle_ns = MAX(config->settle_ns, TICK_NS);
    reader->forget_ns = config->forget_ns;

    bool goes_on =
        reader_open(reader, config->to.handle, &config->format, &earlier) &&
        (earlier.rest.data == NULL || watermarks_decode(&directory->earlier, config->path, &earlier) ||
         fail(&processor->failure, DAMAGED_POSITION));
    while (goes_on)
        goes_on = take_round(directory) && await_reason_to_scan(directory);
    reader_close(reader);
    watermarks_fini(&directory->earlier);
    encoder_fini(&directory->folders);
    free(directory);
}
