/*
 * Gives each file its turn to be read. Many files share a commit, and a large one has several. If a read
 * fails once flowfiles have been put, the whole open commit is taken back, and that file's next stretch has a
 * commit to itself.
 */
#include "node/program/processors/reader/read.h"

#include "node/program/base/clock.h"

#include <inttypes.h>

enum { COMMIT_FILE_COUNT = 2048, LARGE_FILE_BYTES = 256 * 1024 };

#define COMMIT_DELAY_NS (200 * MILLISECOND_NS)

/* Each attempt fills the disk for a moment, so a refused file waits for more room, or else for so long. */
#define REFUSAL_NS (600 * SECOND_NS)

/* ---- Commits ---- */

bool reader_commit(struct reader *reader) {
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

void reader_stage(struct reader *reader, struct watched_file *file, struct file_progress progress) {
    struct known_file *known = file->known;

    progress.node = reader->node;
    reader->catalog.lacks_memory |=
        !ARRAY_APPEND(&reader->staged, (struct staged_progress){file, known->progress});
    reader->staged_bytes += progress.mark.offset - MIN(progress.mark.offset, known->progress.mark.offset);
    known->progress = progress;
    known_note_unread(known, file->seen.path);
    catalog_save(&reader->catalog, known);
}

/* ---- Trouble ---- */

/* A record is to blame only if nothing else was in its commit. Otherwise the next attempt tells. */
static void note_refusal(struct reader *reader, struct watched_file *file, bool was_alone) {
    struct read_hints *hints = &file->hints;
    const struct splitter *splitter = &reader->splitter;
    struct failure *failure = &reader->processor->failure;

    hints->stop_offset = splitter->split_offset;
    if (!was_alone || splitter->split_offset > file->known->progress.mark.offset)
        return;
    if (reader->follows && splitter->refusal == FLOWRING_TOO_LARGE) {
        /* Every later line would wait behind it for good. The bulletin says where it is in the file. */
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

    if ((hints->goes_alone || is_large) && !reader_commit(reader))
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

/* Parts are read in order, so later files wait while an earlier one is undecided or has more to come. */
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
    return reader_commit(reader) && committer_await(&reader->catalog.committer) &&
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
        if (outcome == OUTCOME_STOP || (is_commit_due(reader) && !reader_commit(reader)))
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
    if (!(reader->disposes ? dispose(reader, &undisposed, reader->files.count) : reader_commit(reader)))
        return false;
    if (!*has_more && !is_behind)
        note_caught_up(reader);
    return reader_commit(reader);
}
