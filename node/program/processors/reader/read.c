/*
 * Puts what lies beyond one file's mark. The file is checked against its mark before a stretch is read and
 * again after it, so what a truncation has mixed up is never committed.
 */
#include "node/program/processors/reader/read.h"

#include "node/program/base/clock.h"
#include "node/program/processors/package/check.h"
#include "transport/base/checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/vfs.h>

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
    reader_stage(reading->reader, file, progress);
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
        checksum_add(&reading->digest, room, size);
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

/* A record too long for the window cannot be taken back alone, so the rest is read again without it. */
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
        outcome = reader_commit(reader) ? OUTCOME_DONE : OUTCOME_STOP;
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
    reader_stage(reading->reader, file, progress);
    return OUTCOME_DONE;
}

enum outcome read_open_file(struct reading *reading, struct watched_file *next) {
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
