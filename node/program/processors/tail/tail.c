/*
 * Lines go out in stretches, one commit each. The end of a stretch is found before it is read, so that a
 * line without its LF is never begun, and the file is checked on both sides of the read, so that what a
 * truncation has mixed up is never committed. Whenever a check fails, a reconciliation sorts out the files.
 */
#include "node/program/processors/tail/tail.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/processors/committer.h"
#include "node/program/processors/tail/reconcile.h"
#include "node/program/processors/tail/vetting.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

enum {
    POLL_MS = 250, /* inotify hears nothing of what another machine writes. */
    UNSTEADY_PAUSE_MS = 10,
    GLOB_PAUSE_MS = 1000,
    GLOB_IDLE_RATIO = 500, /* A long listing is repeated less often. */
    LINGER_MS = 5000,      /* A rotated file that has been quiet for so long is complete. */
    MISSING_GRACE_MS = 5000,
};

struct tail {
    struct processor *processor;
    const struct tail_config *config;
    struct tail_position position;
    struct reconciler reconciler;
    struct committer committer;
    struct encoder state;
    uint64_t stretch_bytes;
    bool must_reconcile;
    uint64_t glob_due_ns;

    int notify_fd;
    int watch;
    uint64_t missing_due_ns; /* When the live file's absence is worth a bulletin. */
    int told_cause;

    struct splitter splitter;
};

static bool commit(struct tail *tail) {
    position_encode(&tail->position, tail->config->rotated, &tail->state);
    return committer_start(&tail->committer, &tail->state);
}

/* ---- Reading ------------------------------------------------------------------------------------ */

enum read_progress { PROGRESS_NONE, PROGRESS_MADE, PROGRESS_FILE_CHANGED, PROGRESS_STOP };

static enum read_progress cannot_read(const struct tail *tail, const struct log_part *part) {
    if (errno == ENOENT || errno == ESTALE)
        return PROGRESS_FILE_CHANGED;
    fail_errno(&tail->processor->failure, "cannot read %s", part->name);
    return PROGRESS_STOP;
}

static enum read_progress put_lines(struct tail *tail, const struct log_part *part, uint64_t end) {
    uint64_t offset = part->mark.offset;

    /* A writer that does not append keeps its offset across a truncation, and leaves NULs before it. */
    if (offset == 0 && tail->position.truncated_bytes > 0) {
        if (!part_measure_hole(part, end, &offset))
            return cannot_read(tail, part);
        if (offset < tail->position.truncated_bytes)
            offset = 0;
    }
    if (!splitter_begin(&tail->splitter, part->name, "./", basename(tail->config->path), offset))
        return PROGRESS_STOP;
    while (offset < end) {
        size_t room_bytes;
        char *room = splitter_room(&tail->splitter, &room_bytes);
        ssize_t size = pread(part->fd, room, MIN(room_bytes, end - offset), (off_t)offset);
        if (size <= 0)
            return size == 0 ? PROGRESS_FILE_CHANGED : cannot_read(tail, part);
        if (processor_is_stopping(tail->processor) || !splitter_advance(&tail->splitter, (size_t)size))
            return PROGRESS_STOP;
        offset += (uint64_t)size;
    }
    return splitter_end(&tail->splitter) ? PROGRESS_MADE : PROGRESS_STOP;
}

/* Every later line would wait behind it for good. It is still in the file, where the bulletin says. */
static enum read_progress pass_over_line(struct tail *tail, const struct log_part *part, uint64_t end) {
    struct failure *failure = &tail->processor->failure;

    processor_report(tail->processor, "skipping the line of %" PRIu64 " bytes at byte %" PRIu64 ": %s",
                     end - part->mark.offset, part->mark.offset, failure->message);
    failure->message[0] = '\0';
    return committer_discard(&tail->committer) ? PROGRESS_MADE : PROGRESS_STOP;
}

static enum read_progress deliver(struct tail *tail, struct log_part *part, struct mark next) {
    struct tail_position *position = &tail->position;
    struct prefix_fingerprints prefixes = position->prefixes;
    unsigned height = next.is_live ? prefix_count(next.offset) : 0;

    for (unsigned power = prefix_count(part->mark.offset); power < height; power++)
        if (!fingerprint_file(part->fd, UINT64_C(1) << power, &prefixes.fingerprints[power]))
            return cannot_read(tail, part);
    enum read_progress progress = put_lines(tail, part, next.offset);
    if (progress == PROGRESS_STOP && tail->splitter.refusal == FLOWRING_TOO_LARGE &&
        next.offset - part->mark.offset > tail->stretch_bytes)
        progress = pass_over_line(tail, part, next.offset);
    tail->splitter.refusal = FLOWRING_OK;
    if (progress == PROGRESS_MADE && !part_begins_with(part, next.offset, next.fingerprint))
        progress = PROGRESS_FILE_CHANGED;
    if (progress == PROGRESS_FILE_CHANGED && !committer_discard(&tail->committer))
        return PROGRESS_STOP;
    if (progress != PROGRESS_MADE)
        return progress;
    part->mark = next;
    position->prefixes = prefixes;
    position->newest_ns = MAX(position->newest_ns, part->modified_ns);
    return commit(tail) ? PROGRESS_MADE : PROGRESS_STOP;
}

/* Until a new live file exists, the writer has nowhere else to go. */
static bool is_complete(const struct tail *tail, const struct log_part *part) {
    return !part->is_live && parts_live(&tail->position.parts) != NULL &&
           monotonic_ns() - part->grown_ns >= LINGER_MS * MILLISECOND_NS;
}

static enum read_progress read_stretch(struct tail *tail, struct log_part *part) {
    struct mark next = {.inode = part->inode, .is_live = part->is_live || part->mark.is_live};
    uint64_t size = part->size;

    if (!part_open(part) || !part_refresh(part))
        return cannot_read(tail, part);
    /* A file that was empty at the reconciliation may be turning into a copy or an archive. */
    if (!part->is_live && size == 0 && part->size > 0)
        return PROGRESS_FILE_CHANGED;
    tail->stretch_bytes = splitter_commit_bytes(&tail->splitter);
    if (!part_find_line_end(part, tail->stretch_bytes, &next.offset))
        return cannot_read(tail, part);
    if (next.offset == part->mark.offset && is_complete(tail, part))
        next.offset = part->size;
    if (next.offset > part->mark.offset && !fingerprint_file(part->fd, next.offset, &next.fingerprint))
        return cannot_read(tail, part);
    if (!part_begins_with(part, part->mark.offset, part->mark.fingerprint))
        return PROGRESS_FILE_CHANGED;
    if (next.offset <= part->mark.offset)
        return PROGRESS_NONE;

    char last = '\0';
    if (pread(part->fd, &last, 1, (off_t)next.offset - 1) < 0)
        return cannot_read(tail, part);
    return last == '\n' || is_complete(tail, part) ? deliver(tail, part, next) : PROGRESS_FILE_CHANGED;
}

/* Delivers one stretch, from the oldest part that has any. */
static enum read_progress read_oldest(struct tail *tail) {
    for (size_t index = 0; index < tail->position.parts.count; index++) {
        struct log_part *part = &tail->position.parts.items[index];
        if (part->is_ignored || (part->fd < 0 && MAX(part->mark.offset, part->searched) >= part->size &&
                                 (part->mark.offset >= part->size || !is_complete(tail, part))))
            continue;
        enum read_progress progress = read_stretch(tail, part);
        if (progress != PROGRESS_NONE)
            return progress;
        /* One that can be found by name need not be held: the listing shows when it grows. */
        if (!part->is_live && (is_complete(tail, part) || !part->was_live))
            close_fd(&part->fd);
    }
    return PROGRESS_NONE;
}

/* ---- Watching ----------------------------------------------------------------------------------- */

static void report_absence(struct tail *tail, int cause) {
    struct failure trouble = {0};

    if (cause == tail->told_cause || (tree_refusal(cause) == NULL && monotonic_ns() < tail->missing_due_ns))
        return;
    tail->told_cause = errno = cause;
    if (cause == ENOENT)
        fail(&trouble, "%s does not exist; waiting for it", tail->config->path);
    else if (cause == EISDIR || cause == ESPIPE)
        fail(&trouble, "%s is not a plain file; waiting for one", tail->config->path);
    else if (tree_refusal(cause) != NULL)
        fail(&trouble, "skipping %s, which is %s", tail->config->path, tree_refusal(cause));
    else
        fail_errno(&trouble, "cannot read %s", tail->config->path);
    processor_report(tail->processor, "%s", trouble.message);
}

/* Opens the file anew, because that is what makes NFS look at the server. */
static void check_live_name(struct tail *tail) {
    const struct log_part *live = parts_live(&tail->position.parts);
    struct stat status;
    int fd = open_plain_file(tail->config->path, &status);

    if (fd >= 0 && (live == NULL || !part_is(live, &status))) {
        close_fd(&fd);
        fd = open_live_file(tail->processor->host, tail->config, &status);
    }
    if (fd < 0) {
        report_absence(tail, errno);
        tail->must_reconcile |= live != NULL;
        return;
    }
    close_fd(&fd);
    tail->told_cause = 0;
    tail->missing_due_ns = monotonic_ns() + MISSING_GRACE_MS * MILLISECOND_NS;
    tail->must_reconcile |= live == NULL || !part_is(live, &status);
}

static bool check_rotated_names(struct tail *tail) {
    uint64_t start_ns = monotonic_ns();
    struct listing_stamp stamp;

    if (tail->config->rotated == NULL || tail->must_reconcile || start_ns < tail->glob_due_ns)
        return true;
    uint64_t start_cpu_ns = thread_cpu_ns();
    if (!stamp_rotated(tail->config->rotated, parts_live(&tail->position.parts), &stamp,
                       &tail->processor->failure))
        return false;
    tail->glob_due_ns =
        start_ns + MAX(GLOB_PAUSE_MS * MILLISECOND_NS, GLOB_IDLE_RATIO * (thread_cpu_ns() - start_cpu_ns));
    tail->must_reconcile =
        stamp.names != tail->reconciler.stamp.names || stamp.sizes != tail->reconciler.stamp.sizes;
    return true;
}

/* Where there is no watch to be had, polling alone does the job. */
static void watch_live_file(struct tail *tail) {
    int watch = inotify_add_watch(tail->notify_fd, tail->config->path, IN_MODIFY | IN_MOVE_SELF | IN_ATTRIB);

    if (tail->watch >= 0 && watch != tail->watch)
        (void)inotify_rm_watch(tail->notify_fd, tail->watch); /* It may have gone with its file. */
    tail->watch = watch;
}

/* A refused commit must be heard of now, not when the next line comes. */
static bool await_change(struct tail *tail) {
    char events[4096];

    if (!committer_await(&tail->committer))
        return false;
    enum wait_result waited = processor_wait(tail->processor, tail->notify_fd, POLL_MS);
    if (waited == WAIT_READABLE && read(tail->notify_fd, events, sizeof events) < 0 && errno != EAGAIN)
        return fail_errno(&tail->processor->failure, "cannot watch %s", tail->config->path);
    return waited != WAIT_STOP;
}

static bool sort_out_files(struct tail *tail) {
    enum reconcile_result result;

    while ((result = reconcile(&tail->reconciler)) == RECONCILE_UNSTEADY)
        if (processor_wait(tail->processor, -1, UNSTEADY_PAUSE_MS) == WAIT_STOP)
            return false;
    tail->must_reconcile = false;
    watch_live_file(tail);
    return result == RECONCILE_DONE && commit(tail);
}

static bool step(struct tail *tail) {
    check_live_name(tail);
    if (!check_rotated_names(tail) || (tail->must_reconcile && !sort_out_files(tail)))
        return false;
    switch (read_oldest(tail)) {
    case PROGRESS_NONE:
        return committer_note_caught_up(&tail->committer, &tail->state) && await_change(tail);
    case PROGRESS_MADE:
        return !processor_is_stopping(tail->processor);
    case PROGRESS_FILE_CHANGED:
        tail->must_reconcile = true;
        return processor_wait(tail->processor, -1, UNSTEADY_PAUSE_MS) != WAIT_STOP;
    default:
        return false;
    }
}

static bool load_position(struct tail *tail) {
    struct record_reader saved;

    return committer_load(&tail->committer, &saved) &&
           (position_decode(&tail->position, tail->config->rotated, &saved) ||
            fail(&tail->processor->failure,
                 "its saved position is damaged; rename the processor to start anew"));
}

void tail_main(struct processor *processor, const void *config) {
    struct tail *tail = calloc(1, sizeof *tail);

    if (tail == NULL) {
        fail(&processor->failure, "out of memory");
        return;
    }
    tail->processor = tail->splitter.processor = processor;
    tail->config = config;
    tail->reconciler =
        (struct reconciler){.processor = processor, .config = config, .position = &tail->position};
    tail->committer = (struct committer){.processor = processor, .is_catching_up = true};
    tail->splitter.queue = tail->config->to.handle;
    tail->splitter.format = &tail->config->format;
    tail->must_reconcile = true;
    tail->notify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    tail->watch = -1;

    for (bool goes_on = load_position(tail); goes_on;)
        goes_on = step(tail);

    flowring_rollback(processor->session);
    close_fd(&tail->notify_fd);
    position_free(&tail->position);
    table_clear(&tail->reconciler.told_skipped);
    encoder_fini(&tail->state);
    free(tail);
}
