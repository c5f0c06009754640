/*
 * Puts what lies beyond each file's mark. Many files share a commit, and a large one has several.
 *
 * A file is checked against its mark before a stretch is read and again after it, so what a truncation has
 * mixed up is never committed. If a check fails once flowfiles have been put, the whole open commit is taken
 * back, and that file's next stretch has a commit to itself.
 */
#include "node/program/processors/reader/reader.h"

#include "node/program/base/clock.h"
#include "node/program/processors/package/check.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/vfs.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

enum { COMMIT_FILE_COUNT = 2048, LARGE_FILE_BYTES = 256 * 1024 };

#define COMMIT_DELAY_NS (200 * MILLISECOND_NS)

/* A file server may show a page as NULs before its bytes arrive. NULs that last so long are what was written.
 */
#define HOLE_NS (5 * SECOND_NS)

/* Each attempt fills the disk for a moment, so a refused file waits for more room, or else for so long. */
#define REFUSAL_NS (600 * SECOND_NS)

enum outcome { OUTCOME_DONE, OUTCOME_MORE, OUTCOME_UNDO, OUTCOME_STOP };

/* One visit to a file. */
struct reading {
    struct reader *reader;
    struct watched_file *file;
    struct content content;
    uint64_t base;   /* Where it begins in what the splitter is fed. */
    uint64_t offset; /* Of the next byte to feed. */
    bool is_at_end;
    bool is_at_hole;
    bool has_writer;

    struct file_mark first; /* Of the bytes that were read first, if the file had no mark. */
    bool has_digest;
    XXH3_state_t digest;
};

/* ---- Commits ---- */

static bool commit(struct reader *reader) {
    bool is_needed = reader->catalog.needs_commit;

    reader->staged.count = reader->staged_bytes = reader->commit_due_ns = 0;
    reader->commit_bytes = splitter_commit_bytes(&reader->splitter);
    return !is_needed || catalog_commit(&reader->catalog);
}

static bool is_commit_due(struct reader *reader) {
    if (reader->staged.count == 0)
        return false;
    if (reader->commit_due_ns == 0)
        reader->commit_due_ns = monotonic_ns() + COMMIT_DELAY_NS;
    return reader->staged_bytes >= reader->commit_bytes || reader->staged.count >= COMMIT_FILE_COUNT ||
           monotonic_ns() >= reader->commit_due_ns;
}

static bool undo(struct reader *reader) {
    for (size_t index = reader->staged.count; index-- > 0;) {
        struct watched_file *file = reader->staged.items[index].file;
        file->known->progress = reader->staged.items[index].before;
        file->look.is_drained = false;
    }
    reader->staged.count = reader->staged_bytes = 0;
    return committer_discard(&reader->catalog.committer);
}

static void stage(struct reader *reader, struct watched_file *file, struct file_progress progress) {
    struct known_file *known = file->known;

    progress.node = reader->node;
    reader->catalog.lacks_memory |=
        !ARRAY_APPEND(&reader->staged, (struct staged_progress){file, known->progress});
    reader->staged_bytes += progress.mark.offset - MIN(progress.mark.offset, known->progress.mark.offset);
    known->progress = progress;
    known_note_unread(known, file->seen.path);
    catalog_save(&reader->catalog, known);
}

/* ---- Checks ---- */

static enum outcome fail_read(struct reading *reading) {
    reading->file->look.is_drained = false;
    file_note_failure(reading->reader, reading->file);
    return OUTCOME_UNDO;
}

static bool still_begins_with(struct content *content, const struct file_mark *mark) {
    struct file_ends ends;
    struct file_mark now;

    return mark->offset == 0 || (mark_take(content, mark->offset, &now, &ends) &&
                                 (errno = ENODATA, now.fingerprint == mark->fingerprint));
}

static bool is_unchanged(const struct watched_file *file, int fd) {
    struct file_facts now;

    return facts_get(fd, "", AT_EMPTY_PATH, &now) &&
           (errno = ESTALE, stamp_equal(now.stamp, file->seen.facts.stamp));
}

/*
 * The kernel refuses a read lease on a file that is open for writing. It tells only the file's owner and
 * holders of CAP_LEASE, and on these network filesystems a refusal means something else.
 */
static bool has_writer(int fd) {
    struct statfs disk;

    /* Whoever opens it while we hold the lease sends us this signal, which by default does nothing. */
    if (fcntl(fd, F_SETSIG, SIGURG) != 0)
        return false;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) == 0) {
        (void)fcntl(fd, F_SETLEASE, F_UNLCK); /* Closing ends it too. */
        return false;
    }
    if (errno != EAGAIN || fstatfs(fd, &disk) != 0)
        return false;
    uint32_t type = (uint32_t)disk.f_type;
    return type != NFS_SUPER_MAGIC && type != CIFS_SUPER_MAGIC && type != SMB2_SUPER_MAGIC;
}

bool reader_has_delivered(struct reader *reader, struct watched_file *file) {
    struct content content;
    char beyond;

    if (file->known == NULL || !known_is_finished(file->known, file->seen.facts.stamp) ||
        !file_open(reader, file, &content))
        return false;
    /* A cached size may be out of date, where a read is not. */
    bool is_same = is_unchanged(file, content.fd) &&
                   pread(content.fd, &beyond, 1, (off_t)file->seen.facts.size) == 0 &&
                   !has_writer(content.fd);
    file_close(reader, file, &content);
    reader->needs_scan |= !is_same;
    return is_same;
}

/* The number of those bytes that come before a run of NULs which may yet be filled in. */
static size_t bytes_before_hole(const struct reading *reading, const char *bytes, size_t size,
                                uint64_t offset) {
    static const char zeros[DELIMITER_BYTES_MAX * ENCODING_UNIT_BYTES_MAX + 16];
    uint64_t aged_size = reading->file->hints.aged_size;
    size_t aged = (size_t)MIN(size, aged_size - MIN(aged_size, offset));
    size_t zeros_max = splitter_zeros_max(&reading->reader->splitter);

    if (!reading->reader->follows || reading->content.is_compressed || zeros_max >= sizeof zeros)
        return size;
    const char *hole = memmem(bytes + aged, size - aged, zeros, zeros_max + 1);
    return hole != NULL ? (size_t)(hole - bytes) : size;
}

/* Moves the mark up to that offset. */
static enum outcome note_progress(struct reading *reading, uint64_t offset, unsigned flags) {
    struct watched_file *file = reading->file;
    struct file_progress progress = file->known->progress;
    const struct file_mark *before = progress.mark.offset > 0 ? &file->known->progress.mark : &reading->first;
    struct file_ends ends;

    if (!mark_take(&reading->content, offset, &progress.mark, &ends))
        return fail_read(reading);
    size_t fresh = (size_t)MIN(offset - file->known->progress.mark.offset, MIN(ends.size, MARK_END_BYTES));
    errno = ENODATA;
    if (bytes_before_hole(reading, ends.bytes + ends.size - fresh, fresh, offset - fresh) < fresh ||
        (!reading->content.is_compressed && !still_begins_with(&reading->content, before)) ||
        (!reading->reader->follows && !is_unchanged(file, reading->content.fd)))
        return fail_read(reading);

    if (offset != file->known->progress.mark.offset) {
        progress.digest = reading->has_digest && offset == reading->offset && offset > sizeof ends.bytes
                              ? XXH3_64bits_digest(&reading->digest)
                              : 0;
        progress.flags &= ~(unsigned)FILE_MID_LINE;
    }
    progress.size =
        MAX(reading->offset, reading->content.is_compressed ? file->look.size : file->seen.facts.size);
    progress.stamp = file->seen.facts.stamp;
    progress.flags = (progress.flags & ~(unsigned)FILE_FINISHED) | flags;
    stage(reading->reader, file, progress);
    return OUTCOME_DONE;
}

/* ---- Feeding the splitter ---- */

static void note_hole(struct watched_file *file) {
    struct read_hints *hints = &file->hints;

    if (hints->aging_size <= hints->aged_size) {
        hints->aging_size = file->seen.facts.size;
        hints->aging_ns = monotonic_ns();
    }
    file->look.due_ns = monotonic_ns() + HOLE_NS / 20;
}

static enum outcome feed_once(struct reading *reading) {
    struct splitter *splitter = &reading->reader->splitter;
    struct read_hints *hints = &reading->file->hints;
    size_t room_bytes;
    char *room = splitter_room(splitter, &room_bytes);

    if (hints->stop_offset > reading->offset)
        room_bytes = (size_t)MIN(room_bytes, hints->stop_offset - reading->offset);
    ssize_t count = content_read(&reading->content, room, room_bytes, reading->offset);
    if (count < 0)
        return fail_read(reading);
    size_t size = bytes_before_hole(reading, room, (size_t)count, reading->offset);
    reading->is_at_hole = size < (size_t)count;
    reading->is_at_end = !reading->is_at_hole && size < room_bytes;

    if (reading->offset == 0) {
        reading->first.offset = MIN(size, MARK_END_BYTES);
        reading->first.fingerprint = XXH3_64bits(room, reading->first.offset);
    }
    if (reading->has_digest)
        (void)XXH3_64bits_update(&reading->digest, room, size);
    reading->offset += size;
    return !processor_is_stopping(reading->reader->processor) && splitter_advance(splitter, size)
               ? OUTCOME_DONE
               : OUTCOME_STOP;
}

/* Up to the end of the file, a hole, or a commit's worth of whole records. */
static enum outcome feed_stretch(struct reading *reading) {
    struct reader *reader = reading->reader;
    const struct splitter *splitter = &reader->splitter;
    uint64_t start = splitter->split_offset;

    for (;;) {
        enum outcome outcome = feed_once(reading);
        if (outcome != OUTCOME_DONE || reading->is_at_end || reading->is_at_hole)
            return outcome;
        if (!splitter->streaming &&
            (reading->offset == reading->file->hints.stop_offset ||
             (splitter->split_offset > start &&
              reader->staged_bytes + splitter->split_offset - start >= reader->commit_bytes)))
            return OUTCOME_MORE;
    }
}

/* ---- The end of a file ---- */

static bool is_rotated(const struct watched_file *file) {
    return file->is_stray || !(file->known->progress.flags & FILE_LIVE);
}

/* Until a later file exists, the writer of a rotated one has nowhere else to go. */
static bool is_complete(const struct reading *reading, const struct watched_file *next, bool is_quiet) {
    const struct watched_file *file = reading->file;

    if (reading->content.is_compressed || !reading->reader->follows)
        return !reading->has_writer;
    return is_quiet && is_rotated(file) &&
           (next != NULL || !file->seen.facts.has_name || file->seen.family == 0 ||
            index_find(&reading->reader->by_name, &file->seen.family, by_number) != NULL);
}

static bool may_continue(const struct reading *reading) {
    const struct splitter *splitter = &reading->reader->splitter;

    return reading->reader->follows && splitter->format->record_start != NULL &&
           splitter->dialect.encoding == NULL;
}

static bool is_unread(const struct watched_file *file) {
    return file != NULL && file->known != NULL && file->known->progress.mark.offset == 0 &&
           !(file->known->progress.flags & FILE_HISTORY);
}

/* Whether it is too early to say which file, if any, holds the rest of its last record. */
static bool awaits_next(const struct reading *reading, const struct watched_file *next, bool is_quiet) {
    struct reader *reader = reading->reader;
    struct watched_file *file = reading->file;

    if (next == NULL && !is_quiet)
        return true;
    if (!(reader->needs_scan || (next != NULL && next->known == NULL)) ||
        file_is_steady(file, reader->settle_ns + HOLD_NS_MAX, &file->look.due_ns))
        return false;
    file->look.due_ns = monotonic_ns() + RETRY_NS / 10;
    return true;
}

/* Rotation may have come amid a record, whose last lines then begin the next file. */
static enum outcome continue_in(struct reading *reading, struct watched_file *next) {
    struct reader *reader = reading->reader;
    struct splitter *splitter = &reader->splitter;
    struct reading rest = {reader, next, .base = reading->offset};
    enum outcome outcome = OUTCOME_DONE;

    if (!file_open(reader, next, &rest.content))
        return OUTCOME_UNDO;
    while (outcome == OUTCOME_DONE && !rest.is_at_end && !rest.is_at_hole &&
           (splitter->split_offset < rest.base || splitter->streaming))
        outcome = feed_once(&rest);
    if (outcome == OUTCOME_DONE && splitter->split_offset < rest.base &&
        file_is_steady(next, reader->settle_ns, &reading->file->look.due_ns) &&
        (rest.content.is_compressed || rest.offset == next->seen.facts.size) &&
        !(rest.content.is_compressed || is_rotated(next) ? splitter_end(splitter) : splitter_flush(splitter)))
        outcome = OUTCOME_STOP;
    if (splitter->split_offset < rest.base)
        reading->file->look.due_ns = MIN(reading->file->look.due_ns, monotonic_ns() + RETRY_NS);
    if (outcome == OUTCOME_DONE && !splitter->streaming && splitter->split_offset > rest.base)
        outcome = note_progress(&rest, splitter->split_offset - rest.base, 0);
    file_close(reader, next, &rest.content);
    return outcome;
}

/* Decides about the bytes that follow the last whole record. Returns the flags that the file has earned. */
static enum outcome conclude(struct reading *reading, struct watched_file *next, unsigned *flags) {
    struct reader *reader = reading->reader;
    struct splitter *splitter = &reader->splitter;
    struct watched_file *file = reading->file;
    bool has_rest = splitter_has_pending(splitter) || !reader_splits_text(reader);
    enum outcome outcome = OUTCOME_DONE;

    errno = ESTALE;
    if (!reader->follows && !reading->content.is_compressed && reading->offset != file->seen.facts.size)
        return fail_read(reading);
    bool has_grown = !reading->content.is_compressed && reading->offset != file->seen.facts.size;
    bool is_quiet = !has_rest || !reader->follows ||
                    (file_is_steady(file, reader->settle_ns, &file->look.due_ns) && !has_grown);
    if (has_rest && has_grown)
        file->look.due_ns = MIN(file->look.due_ns, monotonic_ns() + RETRY_NS);
    if (has_rest && is_complete(reading, next, is_quiet)) {
        char last = '\0';
        if (reader_splits_text(reader) && reading->offset > 0 &&
            content_read(&reading->content, &last, 1, reading->offset - 1) < 0)
            return fail_read(reading);
        bool continues = last == '\n' && may_continue(reading);
        if (continues && awaits_next(reading, next, is_quiet))
            return OUTCOME_DONE;
        *flags |= reader_splits_text(reader) && last != '\n' ? FILE_MID_LINE : 0;
        if (continues && is_unread(next))
            outcome = continue_in(reading, next);
        else if (!splitter_end(splitter))
            return OUTCOME_STOP;
    } else if (has_rest && is_quiet) {
        if (reader->follows && !splitter_flush(splitter))
            return OUTCOME_STOP;
        if (reading->has_writer || (is_rotated(file) && !file->is_stray))
            file->look.due_ns = monotonic_ns() + RETRY_NS;
    }
    if (splitter->split_offset >= reading->offset && !splitter->streaming)
        *flags |= FILE_FINISHED;
    return outcome;
}

/* ---- One file ---- */

/* A writer that does not append keeps its offset across a truncation, and leaves NULs before it. */
static bool pass_leading_zeros(struct reading *reading) {
    char *bytes = reading->reader->splitter.window;

    while (reading->offset < reading->file->hints.aged_size) {
        ssize_t count = content_read(&reading->content, bytes, 64 * KIB, reading->offset);
        if (count <= 0 || processor_is_stopping(reading->reader->processor))
            return count == 0;
        for (ssize_t index = 0; index < count; index++, reading->offset++)
            if (bytes[index] != '\0')
                return true;
    }
    return true;
}

/* The line that was delivered without its end may have got one since, which is no line of its own. */
static void pass_late_line_end(struct reading *reading) {
    char next[2] = "";

    if (content_read(&reading->content, next, sizeof next, reading->offset) > 0)
        reading->offset += next[0] == '\n' ? 1 : next[0] == '\r' && next[1] == '\n' ? 2 : 0;
}

static enum outcome begin(struct reading *reading) {
    struct reader *reader = reading->reader;
    struct watched_file *file = reading->file;
    const struct file_progress *progress = &file->known->progress;
    struct splitter *splitter = &reader->splitter;

    reading->offset = progress->mark.offset;
    if (!still_begins_with(&reading->content, &progress->mark) ||
        (reading->offset == 0 && reader->follows && record_format_zeros_max(splitter->format) == 0 &&
         !pass_leading_zeros(reading)))
        return fail_read(reading);
    if ((progress->flags & FILE_MID_LINE) && splitter->format->delimiter.size == 0)
        pass_late_line_end(reading);
    reading->has_digest = !reader->follows && reading->offset == 0 && !reading->content.is_compressed &&
                          file->seen.facts.size > sizeof(struct file_ends) - sizeof(size_t) &&
                          XXH3_64bits_reset(&reading->digest) == XXH_OK;
    if (!splitter_begin(splitter, file->seen.path, file->seen.folder, file->seen.filename, reading->offset) ||
        !splitter_resume(splitter, &reading->content))
        return OUTCOME_STOP;
    splitter->skips_record = file->hints.skips_record;
    return OUTCOME_DONE;
}

/* A record that is too long for the window cannot be taken back alone, so the rest is read again without it.
 */
static enum outcome retreat_from_long_record(struct reading *reading) {
    struct watched_file *file = reading->file;

    file->hints.long_record_size = reading->offset;
    file->hints.stop_offset = reading->reader->splitter.split_offset;
    file->look.is_drained = file->hints.stop_offset <= file->known->progress.mark.offset;
    return OUTCOME_UNDO;
}

static enum outcome read_records(struct reading *reading, struct watched_file *next) {
    struct reader *reader = reading->reader;
    struct watched_file *file = reading->file;
    const struct splitter *splitter = &reader->splitter;
    enum outcome outcome = begin(reading);
    unsigned flags = 0;

    /* Live files take turns. Any other is read to its end, since an archive would have to be opened anew. */
    while (outcome == OUTCOME_DONE && (outcome = feed_stretch(reading)) == OUTCOME_MORE) {
        bool yields = file->hints.stop_offset == reading->offset ||
                      (reader->follows && !is_rotated(file) && !reading->content.is_compressed);
        if ((outcome = note_progress(reading, splitter->split_offset, 0)) != OUTCOME_DONE)
            return outcome;
        if (yields)
            return OUTCOME_MORE;
        outcome = commit(reader) ? OUTCOME_DONE : OUTCOME_STOP;
    }
    if (outcome == OUTCOME_DONE && reading->is_at_hole)
        note_hole(file);
    else if (outcome == OUTCOME_DONE)
        outcome = conclude(reading, next, &flags);
    if (outcome != OUTCOME_DONE)
        return outcome;
    if (splitter->streaming)
        return retreat_from_long_record(reading);
    uint64_t offset =
        reader_splits_text(reader) ? MIN(splitter->split_offset, reading->offset) : reading->offset;
    flags |= reader_splits_text(reader) ? 0 : FILE_FINISHED;
    file->look.is_drained = true;
    return offset > file->known->progress.mark.offset || flags != 0 ? note_progress(reading, offset, flags)
                                                                    : OUTCOME_DONE;
}

static enum outcome put_name(struct reading *reading) {
    struct splitter *splitter = &reading->reader->splitter;
    const struct sighting *seen = &reading->file->seen;
    size_t room_bytes;

    if (!splitter_begin(splitter, seen->path, seen->folder, seen->filename, 0))
        return OUTCOME_STOP;
    memcpy(splitter_room(splitter, &room_bytes), seen->path, strlen(seen->path));
    if (!splitter_advance(splitter, strlen(seen->path)) || !splitter_end(splitter))
        return OUTCOME_STOP;
    reading->file->look.is_drained = true;
    return note_progress(reading, seen->facts.size, FILE_FINISHED);
}

/* Nothing of a damaged package is put, so that once it is mended or completed each flowfile comes once. */
static enum outcome check_package(struct reading *reading) {
    struct watched_file *file = reading->file;
    struct failure damage = {""};
    enum package_verdict verdict =
        package_check(reading->reader->processor, PACKAGE_READABLE, reading->content.fd,
                      file->known->progress.mark.offset, file->seen.facts.size, file->seen.path, &damage);

    if (verdict == PACKAGE_WHOLE || verdict == PACKAGE_STOPPED)
        return verdict == PACKAGE_WHOLE ? OUTCOME_DONE : OUTCOME_STOP;
    if (verdict == PACKAGE_UNREADABLE || !is_unchanged(file, reading->content.fd))
        return fail_read(reading);
    reader_tell(reading->reader, file->seen.path,
                "%s; it is left as it is, so replace it, or cut it at that byte", damage.message);
    file->look.is_drained = true;
    return OUTCOME_UNDO;
}

/* For a file that holds nothing new, as after a change of its name or its mode. */
static enum outcome restamp(struct reading *reading) {
    struct watched_file *file = reading->file;
    struct file_progress progress = file->known->progress;
    struct file_ends ends;

    if ((progress.flags & FILE_HISTORY) && !reading->content.is_compressed) {
        if (!mark_take(&reading->content, file->seen.facts.size, &progress.mark, &ends))
            return fail_read(reading);
        progress.flags &= ~(unsigned)FILE_HISTORY;
    }
    progress.stamp = file->seen.facts.stamp;
    progress.size = progress.mark.offset;
    file->look.is_drained = true;
    stage(reading->reader, file, progress);
    return OUTCOME_DONE;
}

static enum outcome read_open_file(struct reading *reading, struct watched_file *next) {
    struct reader *reader = reading->reader;
    struct watched_file *file = reading->file;
    const struct file_progress *progress = &file->known->progress;
    enum split split = reader->splitter.format->split;

    if (!reader->follows && !is_unchanged(file, reading->content.fd))
        return fail_read(reading);
    if (file->look.fits_row && (progress->flags & FILE_FINISHED) &&
        ((progress->flags & FILE_HISTORY) || progress->stamp.written == file->seen.facts.stamp.written ||
         !reader_splits_text(reader)) &&
        (split != SPLIT_PACKAGE || file->seen.facts.size == progress->mark.offset))
        return restamp(reading);
    reading->has_writer = !reader->follows && has_writer(reading->content.fd);
    if (reading->has_writer &&
        (reader->disposes || !reader_splits_text(reader) || reading->content.is_compressed)) {
        if (file_is_steady(file, reader->settle_ns + 60 * SECOND_NS, &(uint64_t){NEVER}))
            reader_tell(reader, file->seen.path,
                        "%s is still open for writing, and is taken once it is closed", file->seen.path);
        file->look.is_drained = true;
        file->look.due_ns = monotonic_ns() + MIN(RETRY_NS, 4 * reader->settle_ns);
        return OUTCOME_DONE;
    }
    if (reading->content.is_compressed && !content_measure(&reading->content, &file->look.size))
        return fail_read(reading);
    enum outcome outcome = split == SPLIT_PACKAGE ? check_package(reading) : OUTCOME_DONE;
    if (outcome != OUTCOME_DONE)
        return outcome;
    return split == SPLIT_NAMES ? put_name(reading) : read_records(reading, next);
}

/* ---- Trouble ---- */

/* The refusal is the record's own only if nothing else was in its commit. Otherwise the next attempt will
 * tell. */
static void note_refusal(struct reader *reader, struct watched_file *file, bool was_alone) {
    struct read_hints *hints = &file->hints;
    const struct splitter *splitter = &reader->splitter;
    struct failure *failure = &reader->processor->failure;

    hints->stop_offset = splitter->split_offset;
    if (!was_alone || splitter->split_offset > file->known->progress.mark.offset)
        return;
    if (reader->follows && splitter->refusal == FLOWRING_TOO_LARGE) {
        /* Every later line would wait behind it for good. It is still in the file, where the bulletin says.
         */
        hints->skips_record = true;
        reader->refusal = *failure;
        return;
    }
    hints->refused_room = flowring_room_bytes(reader->processor->host->node);
    hints->refused_ns = monotonic_ns();
    reader_tell(reader, file->seen.path, "%s; the file is left in place until then", failure->message);
}

static bool is_still_refused(struct reader *reader, const struct watched_file *file) {
    const struct read_hints *hints = &file->hints;

    if (hints->refused_ns == 0 || hints->refused_ns < file->steady_ns ||
        monotonic_ns() - hints->refused_ns >= REFUSAL_NS)
        return false;
    uint64_t room_bytes = flowring_room_bytes(reader->processor->host->node);
    reader->due_ns = MIN(reader->due_ns, monotonic_ns() + RETRY_NS);
    return room_bytes - room_bytes / 8 <= hints->refused_room;
}

/* Turns a failure that is the file's fault, and not the processor's, into a bulletin. */
static enum outcome survive(struct reader *reader, struct watched_file *file, bool was_alone) {
    struct splitter *splitter = &reader->splitter;
    struct failure *failure = &reader->processor->failure;

    if (splitter->is_misread) {
        reader_tell(reader, file->seen.path, "%s", failure->message);
        file->look.is_drained = true;
    } else if (splitter_was_refused(splitter)) {
        note_refusal(reader, file, was_alone);
    } else {
        return OUTCOME_STOP;
    }
    failure->message[0] = '\0';
    return OUTCOME_UNDO;
}

static enum outcome read_file(struct reader *reader, struct watched_file *file, struct watched_file *next) {
    struct splitter *splitter = &reader->splitter;
    struct read_hints *hints = &file->hints;
    struct reading reading = {.reader = reader, .file = file};
    uint64_t start = file->known->progress.mark.offset;
    bool is_large =
        file->seen.facts.size - MIN(file->seen.facts.size, start) > LARGE_FILE_BYTES && !reader->follows;

    if ((hints->goes_alone || is_large) && !commit(reader))
        return OUTCOME_STOP;
    if (hints->aging_size > hints->aged_size && monotonic_ns() - hints->aging_ns >= HOLE_NS)
        hints->aged_size = hints->aging_size;
    file->look.due_ns = NEVER;
    file->look.is_drained = splitter->is_misread = splitter->streaming = false;
    splitter->refusal = FLOWRING_OK;
    uint64_t put_count = splitter->put.flowfiles;

    enum outcome outcome = OUTCOME_UNDO;
    if (file_open(reader, file, &reading.content)) {
        outcome = read_open_file(&reading, next);
        file_close(reader, file, &reading.content);
    }
    if (outcome == OUTCOME_STOP)
        outcome = survive(reader, file, reader->staged.count == 0);
    if (outcome == OUTCOME_UNDO) {
        hints->goes_alone =
            splitter->put.flowfiles != put_count || splitter->streaming || splitter_was_refused(splitter);
        return !hints->goes_alone || undo(reader) ? OUTCOME_UNDO : OUTCOME_STOP;
    }
    if (hints->skips_record && !splitter->skips_record)
        processor_report(reader->processor, "skipping the record at byte %" PRIu64 ": %s", start,
                         reader->refusal.message);
    hints->skips_record &= splitter->skips_record;
    hints->goes_alone = false;
    hints->stop_offset = 0;
    return outcome;
}

/* ---- All files ---- */

static bool is_due(struct reader *reader, struct watched_file *file) {
    const struct read_hints *hints = &file->hints;

    if (known_is_finished(file->known, file->seen.facts.stamp)) {
        file->look.is_drained = true;
        file->look.due_ns = NEVER;
        return false;
    }
    if ((file->known->progress.flags & FILE_COPY) && !file->look.fits_row) {
        reader->needs_scan = true; /* It was not finished when it got its row. */
        return false;
    }
    if (file->look.is_faulty) {
        if (file_is_steady(file, reader->settle_ns, &reader->due_ns))
            reader_tell_faulty(reader, file);
        return false;
    }
    if (file->look.is_drained && monotonic_ns() < file->look.due_ns) {
        reader->due_ns = MIN(reader->due_ns, file->look.due_ns);
        return false;
    }
    /* Its first lines may end a record in a part that the last scan missed, since that was being renamed. */
    if (reader->follows && reader->needs_scan && reader->splitter.format->record_start != NULL &&
        is_unread(file) && monotonic_ns() - file->first_ns < HOLD_NS_MAX)
        return false;
    /* Reading a long record again at each of its writes would take time by the square. */
    bool awaits_long_record =
        hints->stop_offset <= file->known->progress.mark.offset &&
        hints->long_record_size > file->known->progress.mark.offset &&
        file->seen.facts.size < 2 * hints->long_record_size - file->known->progress.mark.offset;
    return !is_still_refused(reader, file) &&
           file_is_steady(file,
                          !reader->follows     ? reader->settle_ns
                          : awaits_long_record ? RETRY_NS
                                               : 0,
                          reader->follows ? &reader->due_ns : &reader->scan_due_ns);
}

/* A log's parts are read in order, so its later files wait while an earlier one is undecided or has more to
 * come. */
static bool holds_back_family(const struct reader *reader, const struct watched_file *file) {
    if (file->known == NULL)
        return file->doubt.holds_back && (file->seen.is_part || file->look.is_archive);
    return reader->follows && is_rotated(file) && !file->look.is_faulty && file->look.is_drained &&
           file->look.due_ns != NEVER;
}

/* The next file of the same log that has something of its own. */
static struct watched_file *find_next(struct reader *reader, size_t index) {
    uint64_t family = reader->files.items[index]->seen.family;

    while (reader->follows && reader->splitter.format->record_start != NULL && family != 0 &&
           ++index < reader->files.count && reader->files.items[index]->seen.family == family) {
        struct watched_file *file = reader->files.items[index];
        bool is_double = file->known != NULL ? file->known->progress.flags & FILE_COPY
                                             : file->doubt.is_double && file->look.is_archive;
        bool is_empty =
            file->seen.facts.size == 0 || (file_probe(reader, file, false) && file->look.head.offset == 0);
        if (!is_double && !is_empty && !file->look.is_faulty)
            return file;
    }
    return NULL;
}

/* A source that has had its position taken back marks what it reads until now. */
static void note_caught_up(struct reader *reader) {
    reader->catalog.needs_commit |= reader->catalog.committer.is_catching_up;
    reader->catalog.committer.is_catching_up = reader->catalog.has_gap = false;
}

/* Commits, and shows the source the files from `*first` up to `end`. */
static bool dispose(struct reader *reader, size_t *first, size_t end) {
    size_t start = *first;

    *first = end;
    return commit(reader) && committer_await(&reader->catalog.committer) &&
           (end == start || reader->ops->dispose(reader, reader->files.items + start, end - start));
}

bool reader_read(struct reader *reader, bool *has_more) {
    size_t undisposed = 0;
    bool is_held_back = false;
    bool is_behind = reader->is_first_look || !reader->saw_any;

    *has_more = false;
    reader->due_ns = NEVER;
    reader->commit_bytes = splitter_commit_bytes(&reader->splitter);
    for (size_t index = 0; index < reader->files.count; index++) {
        struct watched_file *file = reader->files.items[index];
        struct watched_file *next = index + 1 < reader->files.count ? reader->files.items[index + 1] : NULL;
        enum outcome outcome = OUTCOME_DONE;
        uint64_t commit_count = reader->catalog.committer.count;
        if (next != NULL && next->seen.family != file->seen.family)
            next = NULL;

        if (file->known != NULL && !is_held_back && is_due(reader, file))
            outcome = read_file(reader, file, find_next(reader, index));
        if (outcome == OUTCOME_STOP || (is_commit_due(reader) && !commit(reader)))
            return false;
        if (reader->disposes && reader->catalog.committer.count != commit_count &&
            !dispose(reader, &undisposed, index + 1))
            return false;
        bool has_undone = outcome == OUTCOME_UNDO && file->hints.goes_alone;
        *has_more |= outcome == OUTCOME_MORE || has_undone;
        is_held_back |=
            holds_back_family(reader, file) ||
            (file->known != NULL && is_rotated(file) && reader->follows && outcome == OUTCOME_UNDO &&
             (reader->needs_scan || !file_is_steady(file, HOLD_NS_MAX, &reader->due_ns)));
        is_behind |= is_held_back || file->doubt.holds_back ||
                     (!reader->follows && file->first_scan == 1 && file->known == NULL &&
                      file->steady_ns == file->first_ns &&
                      !file_is_steady(file, reader->settle_ns, &(uint64_t){NEVER}));
        is_held_back &= next != NULL;
        if (has_undone && reader->follows)
            break;
    }
    if (!(reader->disposes ? dispose(reader, &undisposed, reader->files.count) : commit(reader)))
        return false;
    if (!*has_more && !is_behind)
        note_caught_up(reader);
    return commit(reader);
}
