/* The files that matching has left without a row, and the rows that it has left without a file. */
#include "node/program/processors/reader/match.h"

#include "node/program/base/clock.h"

#include <inttypes.h>
#include <stdio.h>

#define SECOND_LOOK_NS (20 * MILLISECOND_NS)

/* An editor that saves in place needs a moment, and a file server may show a page as NULs for longer. */
#define REPLACEMENT_NS (2 * SECOND_NS)
#define ZEROS_NS (10 * SECOND_NS)

/* A file that begins like another is taken for a copy in the making while it grows, but not for ever. */
#define COPYING_NS_MAX (60 * SECOND_NS)

#define MINUTE_NS (60 * SECOND_NS)

/* When room is needed, what has been missing for so long goes at once. */
#define CROWDED_FORGET_NS (10 * MINUTE_NS)

static bool has_passed(struct reader *reader, uint64_t since_ns, uint64_t duration_ns) {
    if (monotonic_ns() - since_ns >= duration_ns)
        return true;
    reader->scan_due_ns = MIN(reader->scan_due_ns, since_ns + duration_ns);
    return false;
}

/* Another node's row may be of a file that only its host has, so its absence here says nothing. */
static bool is_ours(const struct reader *reader, const struct known_file *known) {
    return known->was_seen || known->progress.node == reader->node || known->progress.node == 0;
}

static uint64_t unread_bytes(const struct known_file *known) {
    return known->progress.size - MIN(known->progress.size, known->progress.mark.offset);
}

/* ---- Files ---- */

static struct known_file *add_row(struct reader *reader, struct watched_file *file,
                                  struct file_progress progress) {
    if (reader->catalog.count >= FILES_MAX) {
        reader_tell(reader, "",
                    "it remembers %d files, which is the most that it can, so %s and other new ones wait; "
                    "take some away, or divide them among several processors",
                    FILES_MAX, file->seen.path);
        return NULL;
    }
    struct known_file *known = catalog_add(&reader->catalog, file->name);
    if (known == NULL)
        return NULL;
    known->progress = progress;
    known->progress.node = reader->node;
    known->progress.size = MAX(progress.size, progress.mark.offset);
    known->progress.stamp = file->seen.facts.stamp;
    file_claim(reader, file, known);
    if (progress.mark.offset > 0 || progress.flags != 0)
        catalog_save(&reader->catalog, known);
    return known;
}

/* An archive is not decompressed only to be skipped, and a file that cannot be read is known by its stamp. */
static void skip(struct reader *reader, struct watched_file *file) {
    struct file_progress progress = {.flags = FILE_FINISHED | FILE_HISTORY};

    if (file_probe(reader, file, false) && file->look.is_archive)
        progress.mark = file->look.head;
    else if (file->look.has_head && file_mark_end(reader, file, &progress.mark))
        progress.flags = FILE_FINISHED;
    add_row(reader, file, progress);
}

static void start_at_end(struct reader *reader, struct watched_file *file) {
    struct file_progress progress = {0};
    struct content content;
    struct file_ends ends;
    uint64_t offset;
    bool is_marked = false;

    if (file_open(reader, file, &content)) {
        is_marked = !content.is_compressed &&
                    splitter_last_boundary(&reader->splitter, &content, file->seen.facts.size, &offset) &&
                    mark_take(&content, offset, &progress.mark, &ends);
        file_close(reader, file, &content);
    }
    reader->processor->failure.message[0] = '\0';
    if (is_marked)
        add_row(reader, file, progress);
    else
        skip(reader, file);
}

static void take_first_look(struct reader *reader, struct watched_file *file) {
    struct first_look look = reader->ops->first_look(reader, file);

    if (look.kind == FIRST_SKIP)
        skip(reader, file);
    else if (look.kind == FIRST_FROM_END)
        start_at_end(reader, file);
    else if (look.kind == FIRST_FROM_MARK &&
             add_row(reader, file, (struct file_progress){.mark = look.mark}) != NULL)
        file->known->progress.stamp = (struct file_stamp){0, 0}; /* The next scan checks that it fits. */
}

bool file_is_archive_of_present_one(struct reader *reader, struct watched_file *file) {
    char key[PATH_MAX];
    const char *extension = strrchr(file->seen.key, '.');

    if (extension == NULL || !reader_splits_text(reader))
        return false;
    (void)snprintf(key, sizeof key, "%.*s", (int)(extension - file->seen.key), file->seen.key);
    uint64_t name = reader_name_of(key);
    const struct known_file *known = catalog_find(&reader->catalog, name);
    struct watched_file *plain = index_find(&reader->by_name, &name, by_number);
    bool has_row = known != NULL && !known_is_free(reader, known);

    if ((!has_row && plain == NULL) || !file_probe(reader, file, false))
        return false;
    if (!file->look.is_archive)
        return file->seen.facts.size == 0 && reader->follows;
    return plain != NULL && file_probe(reader, plain, false)
               ? !plain->look.is_archive && marks_begin_alike(&plain->look.head, &file->look.head)
               : has_row && marks_begin_alike(&known->progress.mark, &file->look.head);
}

/* As amid copy and truncate. A part that was born before the live file was renamed, not copied. */
static bool is_copy_of_live_file(struct reader *reader, struct watched_file *file) {
    struct watched_file *live = index_find(&reader->by_name, &file->seen.family, by_number);
    struct file_progress progress = {.flags = FILE_FINISHED | FILE_COPY};

    if (live == NULL || live == file || file->seen.facts.born_ns < live->seen.facts.born_ns ||
        file->look.is_archive || !file_repeats(reader, file, live))
        return false;
    if (live->known != NULL && file->look.size > 0 && live->known->progress.mark.offset >= file->look.size &&
        file_mark_end(reader, file, &progress.mark))
        add_row(reader, file, progress);
    return true;
}

/* Returns false while a row of its name may still turn out to be its own, or to have moved to another. */
static bool replaces_rows(struct reader *reader, struct watched_file *file) {
    bool may = true;

    for (struct known_file *known = catalog_find(&reader->catalog, file->name); known != NULL;
         known = known->next_of_name) {
        if (!known_is_free(reader, known) || known->progress.mark.offset == 0 || known->was_copied ||
            !reader->follows)
            continue;
        if (known->missed_ns == 0)
            known->missed_ns = monotonic_ns();
        may &= has_passed(reader, known->missed_ns, file->doubt.has_zeros ? ZEROS_NS : REPLACEMENT_NS);
    }
    return may;
}

static void tell_of_replacement(struct reader *reader, const struct watched_file *file,
                                const struct known_file *known) {
    struct processor *processor = reader->processor;
    uint64_t offset = known->progress.mark.offset;
    char loss[128] = "any lines after those are lost";

    if (!is_ours(reader, known)) {
        reader_tell(reader, file->seen.path,
                    "%s is not the file that another node read under that name, and is read from its start; "
                    "unless it was replaced meanwhile, each host has its own, which is read only while that "
                    "host is the primary; give the processor run-on: all, or a path on shared storage",
                    file->seen.path);
    } else if (known->was_copied) {
        reader_tell_truncation(reader, file->seen.path);
    } else if (reader->follows && !file->seen.is_part && (offset > 0 || unread_bytes(known) > 0)) {
        if (unread_bytes(known) > 0)
            (void)snprintf(loss, sizeof loss, "at least %" PRIu64 " bytes after those were not read",
                           unread_bytes(known));
        processor_report(processor,
                         "%s was truncated or replaced after %" PRIu64
                         " bytes had been read, and is read from its start; %s, unless rotation moved them; "
                         "if it did, set `rotated` to a glob for where they are",
                         file->seen.path, offset, loss);
    } else if (!reader->follows && offset > 0 && unread_bytes(known) > 0) {
        processor_report(
            processor,
            "%s is not the file that was read in part, and is read from its start; the last %" PRIu64
            " bytes of that one were not read",
            file->seen.path, unread_bytes(known));
    }
}

static void admit(struct reader *reader, struct watched_file *file) {
    for (struct known_file *known = catalog_find(&reader->catalog, file->name); known != NULL;
         known = known->next_of_name) {
        if (!known_is_free(reader, known))
            continue;
        tell_of_replacement(reader, file, known);
        if (is_ours(reader, known) && !file->seen.is_part) {
            free(known->path); /* Its loss has been told. */
            known->path = NULL;
        }
    }
    add_row(reader, file, (struct file_progress){.size = file->look.is_archive ? 0 : file->seen.facts.size});
}

/* A file may be copied or renamed between our looks at it and at its original. The next scan tells. */
static bool has_had_second_look(struct reader *reader, struct watched_file *file) {
    bool seemed_new = reader->follows ? file->new_scan != 0 && file->new_scan + 1 == reader->scan
                                      : file->first_scan != reader->scan;

    file->new_scan = reader->scan;
    if (!seemed_new)
        reader->scan_due_ns = MIN(reader->scan_due_ns, monotonic_ns() + SECOND_LOOK_NS);
    return seemed_new;
}

/* An editor sets the log aside, and writes it anew from nothing. */
static bool may_be_copy_in_making(struct reader *reader, const struct watched_file *file) {
    const struct known_file *namesake = catalog_find(&reader->catalog, file->name);
    bool is_suspect = file->doubt.is_double ||
                      (namesake != NULL ? file->seen.facts.size == 0 && !known_is_free(reader, namesake)
                                        : file->doubt.is_alike);

    return reader->follows && is_suspect && !file_is_steady(file, REPLACEMENT_NS, &reader->scan_due_ns) &&
           !has_passed(reader, file->first_ns, COPYING_NS_MAX);
}

static void judge(struct reader *reader, struct watched_file *file) {
    uint32_t failure_count = reader->failure_count;

    if (file->look.is_faulty && file_is_steady(file, reader->settle_ns, &reader->scan_due_ns))
        reader_tell_faulty(reader, file);
    if (file->look.is_faulty || (file->seen.is_part && file->seen.facts.size == 0) ||
        (!reader->follows && !file_is_steady(file, reader->settle_ns, &reader->scan_due_ns)))
        return;
    if (!file->doubt.is_unsure && ((file->doubt.is_double && file->name != file->seen.family) ||
                                   file_is_archive_of_present_one(reader, file) ||
                                   (reader->follows && is_copy_of_live_file(reader, file)))) {
        file->doubt.is_double = true;
        return;
    }
    if (file->look.is_faulty)
        return;
    if (file->doubt.is_unsure || reader->failure_count != failure_count)
        file->doubt.holds_back = reader->follows && !has_passed(reader, file->first_ns, HOLD_NS_MAX);
    else if (replaces_rows(reader, file) & has_had_second_look(reader, file) &&
             !may_be_copy_in_making(reader, file))
        admit(reader, file);
    else
        file->doubt.holds_back = true;
}

/* Any new file may be the double of one that is out of sight and could not be read. */
static bool has_unsure_stray(struct reader *reader) {
    ARRAY_EACH (each, &reader->files)
        if ((*each)->is_stray && (*each)->doubt.is_unsure &&
            !file_is_steady(*each, HOLD_NS_MAX, &reader->scan_due_ns))
            return true;
    return false;
}

void admit_new_files(struct reader *reader) {
    bool is_unsure = has_unsure_stray(reader);

    ARRAY_EACH (each, &reader->files) {
        struct watched_file *file = *each;
        file->doubt.is_unsure |= is_unsure && file->known == NULL;
        if (file->known == NULL && !file->is_stray && reader->is_first_look)
            take_first_look(reader, file);
        if (file->known == NULL && !file->is_stray)
            judge(reader, file);
    }
    if (reader->is_first_look) {
        reader->is_first_look = false;
        reader->catalog.selection = reader->selection;
        reader->catalog.needs_commit = true;
    }
}

/* ---- Rows ---- */

/* Both this run and the clock must agree, since either may have been fooled. */
static bool has_been_gone(const struct known_file *known, uint64_t duration_ns) {
    return known->absent_minute != 0 &&
           monotonic_ns() - known->missed_ns >= MIN(duration_ns, CROWDED_FORGET_NS) &&
           realtime_ns() + MINUTE_NS >= known->absent_minute * MINUTE_NS + duration_ns;
}

static bool has_row_now(const struct reader *reader, const struct known_file *known) {
    const struct watched_file *named = index_find(&reader->by_name, &known->name, by_number);

    return named == NULL || named->known != NULL;
}

static void review_free_row(struct reader *reader, struct known_file *known, bool is_storage_there) {
    struct catalog *catalog = &reader->catalog;
    bool is_replaced = known_is_being_replaced(reader, known);
    bool is_crowded = catalog->count >= FILES_MAX;

    if (known->missed_ns == 0)
        known->missed_ns = monotonic_ns();
    if (!is_ours(reader, known) && !is_crowded)
        return;
    if (is_replaced && !has_row_now(reader, known))
        return;
    bool is_of_no_use =
        known->was_copied || (known->progress.flags & FILE_COPY) || !reader_splits_text(reader);
    if (is_replaced && is_of_no_use) {
        catalog_remove(catalog, known);
        return;
    }
    if (is_replaced)
        catalog_displace(catalog, known);
    if (!is_storage_there)
        return;

    if (known->path != NULL && has_passed(reader, known->missed_ns, REPLACEMENT_NS)) {
        reader_tell(reader, known->path,
                    "%s has gone with at least %" PRIu64 " bytes unread; put it back to have them read",
                    known->path, unread_bytes(known));
        free(known->path);
        known->path = NULL;
        catalog_save(catalog, known);
    }
    bool is_empty =
        known->progress.mark.offset == 0 && !(known->progress.flags & FILE_FINISHED) && known->path == NULL;
    if (is_empty ||
        has_been_gone(known, is_crowded ? MIN(CROWDED_FORGET_NS, reader->forget_ns) : reader->forget_ns)) {
        catalog_remove(catalog, known);
    } else if (known->absent_minute == 0) {
        known->absent_minute = (uint32_t)(realtime_ns() / MINUTE_NS);
        catalog_save(catalog, known);
    }
}

void review_free_rows(struct reader *reader, bool is_complete) {
    struct known_file *next = catalog_next(&reader->catalog, NULL);

    for (struct known_file *known; (known = next) != NULL;) {
        next = catalog_next(&reader->catalog, known);
        if (known_is_free(reader, known)) {
            review_free_row(reader, known, is_complete && reader->saw_any);
        } else {
            known->was_seen = true;
            known->missed_ns = 0;
        }
    }
}
