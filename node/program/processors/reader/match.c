/*
 * Gives each file its row. A row goes to at most one file, which must begin with the bytes that its mark
 * covers. That one rule covers rotation by rename and by copy, compression, an editor's save, and another
 * machine's inode numbers. What remains is to choose among files that begin alike, in this order:
 *
 *   1. The row's own inode, under its name or another.
 *   2. That inode, open here and out of sight, unless another file of its log has gone on from it.
 *   3. The file that has the row's name.
 *   4. One with the row's size and modification time, which a rename keeps.
 *   5. A rotated part, an archive, or the copy of a file that has just been replaced.
 *   6. Such a copy that ends before the mark, since more was read before the original was truncated.
 *
 * A file that is left over is new, once it cannot be a copy in the making. A row that is left over is kept
 * for a time, since its file may only be away.
 */
#include "node/program/processors/reader/match.h"

#include "node/program/base/clock.h"

/* A row is compared with at most so many files, which keeps a scan linear among files that are alike. */
enum { TRIES_MAX = 256 };

/* A shorter beginning is shared by chance too easily. */
enum { TELLING_HEAD_BYTES = 256 };

/* A file that is out of sight and cannot be read is given up after so long. */
#define UNREADABLE_NS_MAX (60 * SECOND_NS)

/* ---- Claiming ---- */

bool known_is_free(const struct reader *reader, const struct known_file *known) {
    return known->claim_scan != reader->scan;
}

static bool is_open_to_rows(const struct watched_file *file) {
    return file->known == NULL && !file->is_stray;
}

static unsigned flags_in_place(const struct watched_file *file, const struct known_file *known) {
    unsigned flags = known->progress.flags & ~(unsigned)(FILE_LIVE | FILE_ROTATED);

    if (file->seen.is_part)
        return flags;
    bool is_rotated = file->name != file->seen.family &&
                      (known->name == file->seen.family || (known->progress.flags & FILE_ROTATED));
    return flags | (is_rotated ? FILE_ROTATED : FILE_LIVE);
}

static void tell_if_copied(struct reader *reader, const struct watched_file *file,
                           const struct known_file *known) {
    const struct watched_file *live = index_find(&reader->by_name, &known->name, by_number);

    if (reader->follows && (known->progress.flags & FILE_LIVE) && known->identity.birth != 0 &&
        live != NULL && live != file && identity_equal(live->seen.facts.identity, known->identity))
        reader_tell_truncation(reader, live->seen.path);
}

void file_claim(struct reader *reader, struct watched_file *file, struct known_file *known) {
    struct file_progress *progress = &known->progress;
    unsigned flags = flags_in_place(file, known);
    bool has_moved = known->name != file->name || (progress->flags & FILE_DISPLACED);
    bool has_changed = known->absent_minute != 0 || flags != progress->flags;

    if (has_moved && !file->is_stray)
        tell_if_copied(reader, file, known);
    file->known = known;
    file->look.fits_row = true;
    known->claim_scan = reader->scan;
    known->identity = file->seen.facts.identity;
    known->was_copied = false;
    if (reader->follows && !file->look.is_archive && !(progress->flags & FILE_FINISHED)) {
        progress->size = MAX(progress->size, file->seen.facts.size);
        known_note_unread(known, file->seen.path);
    }
    if (file->is_stray)
        return;
    file->has_taken_live_row |= file->seen.is_part && (progress->flags & FILE_LIVE);
    progress->flags = flags;
    known->absent_minute = 0;
    if (has_moved)
        catalog_rename(&reader->catalog, known, file->name);
    else if (known->id != 0 ? has_changed : known->path != NULL)
        catalog_save(&reader->catalog, known);
}

static bool claim_if_it_fits(struct reader *reader, struct watched_file *file, struct known_file *known) {
    bool was_unsure = file->doubt.is_unsure;

    file->doubt.is_unsure = false;
    if (file_fits(reader, file, known))
        file_claim(reader, file, known);
    else if (file->doubt.is_unsure && !file->look.is_faulty)
        known->claim_scan = known->doubt_scan = reader->scan; /* No other file may have it meanwhile. */
    file->doubt.is_unsure |= was_unsure;
    return file->known == known;
}

/* ---- By name ---- */

static void keep_own_row(struct reader *reader, struct watched_file *file) {
    struct known_file *before = file->look.fits_row ? file->known : NULL;

    file->doubt = (struct doubt){0};
    if (file->is_stray)
        return;
    file->known = NULL;
    for (struct known_file *known = catalog_find(&reader->catalog, file->name);
         known != NULL && file->known == NULL; known = known->next_of_name) {
        if (known == before)
            file_claim(reader, file, known);
        else if (known_is_free(reader, known) && identity_equal(known->identity, file->seen.facts.identity))
            claim_if_it_fits(reader, file, known);
    }
}

static void keep_stray_row(struct reader *reader, struct watched_file *stray) {
    struct known_file *known = stray->known;
    struct watched_file *named = index_find(&reader->by_name, &stray->name, by_number);

    stray->known = NULL;
    if (known == NULL || !known_is_free(reader, known))
        return;
    if (named != NULL && named->known == NULL && stray->seen.facts.size > 0 &&
        file_repeats(reader, stray, named)) {
        file_claim(reader, named, known);
        return;
    }
    if (!claim_if_it_fits(reader, stray, known) && stray->doubt.is_unsure &&
        !file_is_steady(stray, UNREADABLE_NS_MAX, &reader->scan_due_ns))
        stray->known = known;
}

/* Where files are taken whole, one that comes again after the last has gone is another, whatever it holds. */
static bool is_successor(const struct reader *reader, const struct watched_file *file,
                         const struct known_file *known) {
    return !reader->follows && (reader->disposes || known->absent_minute != 0) &&
           known->progress.stamp.written != file->seen.facts.stamp.written &&
           (known->progress.flags & FILE_FINISHED);
}

static void claim_by_name(struct reader *reader, struct watched_file *file) {
    struct known_file *longest = NULL;

    for (struct known_file *known = catalog_find(&reader->catalog, file->name); known != NULL;
         known = known->next_of_name) {
        const struct file_progress *progress = &known->progress;
        bool has_content =
            progress->mark.offset > 0 || (!reader->follows && (progress->flags & FILE_FINISHED));
        if (known_is_free(reader, known) && has_content &&
            !identity_equal(known->identity, file->seen.facts.identity) &&
            !is_successor(reader, file, known) &&
            (longest == NULL || progress->mark.offset > longest->progress.mark.offset) &&
            file_fits(reader, file, known))
            longest = known;
    }
    if (longest != NULL)
        file_claim(reader, file, longest);
}

/* ---- Under another name ---- */

struct candidate {
    uint64_t key;
    size_t index; /* Among the reader's files, so that the oldest comes first. */
};

struct pairing {
    struct reader *reader;
    ARRAY(struct candidate) candidates;
    ARRAY(struct known_file *) rows;
};

static int by_key_and_age(const void *left, const void *right) {
    const struct candidate *a = left;
    const struct candidate *b = right;

    return a->key != b->key ? by_number(a, b) : (a->index > b->index) - (a->index < b->index);
}

static int longest_first(const void *left, const void *right) {
    return by_number(&(*(struct known_file *const *)right)->progress.mark.offset,
                     &(*(struct known_file *const *)left)->progress.mark.offset);
}

static void offer(struct pairing *pairing, uint64_t key, struct watched_file *const *place) {
    struct reader *reader = pairing->reader;

    reader->catalog.lacks_memory |=
        !ARRAY_APPEND(&pairing->candidates, (struct candidate){key, (size_t)(place - reader->files.items)});
}

/* The place of the first candidate with that key, or with a higher one. */
static size_t find_key(const struct pairing *pairing, uint64_t key) {
    size_t low = 0;

    for (size_t high = pairing->candidates.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (pairing->candidates.items[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_key_at(const struct pairing *pairing, size_t place, uint64_t key) {
    return place < pairing->candidates.count && pairing->candidates.items[place].key == key;
}

struct pairing_rule {
    /* Returns false for a row that the rule is not for. */
    bool (*key_of)(const struct reader *reader, const struct known_file *known, uint64_t *key);

    /* Returns whether the row is dealt with. */
    bool (*try)(struct reader *reader, struct watched_file *file, struct known_file *known);
};

static void sort_candidates(struct pairing *pairing) {
    if (pairing->candidates.count > 1)
        qsort(pairing->candidates.items, pairing->candidates.count, sizeof(struct candidate), by_key_and_age);
}

/* Shows each row the files that were offered under its key. */
static void pair_up(struct pairing *pairing, struct pairing_rule rule) {
    struct reader *reader = pairing->reader;
    uint64_t key;

    if (pairing->candidates.count == 0)
        return;
    sort_candidates(pairing);
    pairing->rows.count = 0;
    for (struct known_file *known = NULL; (known = catalog_next(&reader->catalog, known)) != NULL;)
        if (rule.key_of(reader, known, &key) && has_key_at(pairing, find_key(pairing, key), key))
            reader->catalog.lacks_memory |= !ARRAY_APPEND(&pairing->rows, known);
    if (pairing->rows.count > 1)
        qsort(pairing->rows.items, pairing->rows.count, sizeof(struct known_file *), longest_first);

    ARRAY_EACH (known, &pairing->rows) {
        (void)rule.key_of(reader, *known, &key);
        size_t first = find_key(pairing, key);
        for (size_t place = first; place < first + TRIES_MAX && has_key_at(pairing, place, key); place++) {
            struct watched_file *file = reader->files.items[pairing->candidates.items[place].index];
            if (is_open_to_rows(file) && rule.try(reader, file, *known))
                break;
        }
    }
}

static bool inode_of_free(const struct reader *reader, const struct known_file *known, uint64_t *key) {
    *key = known->identity.inode;
    return known_is_free(reader, known);
}

/* An unread row fits anything, and a whole file may have the inode and content of an earlier one. */
static bool try_same_inode(struct reader *reader, struct watched_file *file, struct known_file *known) {
    bool is_told_apart =
        known->identity.birth != 0 || (known->progress.mark.offset > 0 && reader_splits_text(reader));

    return known->name != file->name && is_told_apart &&
           identity_equal(known->identity, file->seen.facts.identity) &&
           claim_if_it_fits(reader, file, known);
}

static bool stamp_of_free(const struct reader *reader, const struct known_file *known, uint64_t *key) {
    *key = known->progress.stamp.written;
    return known_is_free(reader, known) && (known->progress.flags & FILE_FINISHED) && !reader->disposes &&
           (known->progress.mark.offset > 0 || known->identity.birth == 0);
}

static uint64_t head_key(const struct file_mark *mark, unsigned index) {
    return mark->heads[index] == 0 ? 0 : (uint64_t)index << 32 | mark->heads[index];
}

/* A row of release 0.1.0 has no heads, and so the key 0, under which every file is offered. */
static bool head_of_any(const struct reader *reader, const struct known_file *known, uint64_t *key) {
    const struct file_mark *mark = &known->progress.mark;

    (void)reader;
    *key = mark->offset > 0 ? head_key(mark, head_count(mark->offset) - 1) : 0;
    return mark->offset > 0;
}

static bool head_of_free(const struct reader *reader, const struct known_file *known, uint64_t *key) {
    return head_of_any(reader, known, key) && known_is_free(reader, known);
}

static bool head_of_claimed(const struct reader *reader, const struct known_file *known, uint64_t *key) {
    return head_of_any(reader, known, key) && *key != 0 && !known_is_free(reader, known);
}

bool known_is_being_replaced(const struct reader *reader, const struct known_file *known) {
    return known_is_free(reader, known) && known->name_scan == reader->scan &&
           !(known->progress.flags & FILE_DISPLACED);
}

static bool is_of_family(const struct watched_file *file, const struct known_file *known) {
    return file->seen.family != file->name && (file->seen.family == 0 || file->seen.family == known->name);
}

/* Its own row may not be free yet, and an older row for the same content would repeat lines. */
static bool is_spoken_for(struct reader *reader, struct watched_file *file) {
    return file->doubt.is_unsure ||
           (file->look.is_archive && (file->doubt.is_double || file_is_archive_of_present_one(reader, file)));
}

/* Two logs may well begin alike, so content alone is not enough: something must also explain the move. */
static bool try_same_content(struct reader *reader, struct watched_file *file, struct known_file *known) {
    bool is_live = known->progress.flags & FILE_LIVE;
    bool is_explained = file->look.is_archive || (is_live && is_of_family(file, known)) ||
                        (is_live && known_is_being_replaced(reader, known) && known->name != file->name) ||
                        (file->seen.is_part && known->progress.mark.offset >= TELLING_HEAD_BYTES) ||
                        (file->seen.is_part && known->progress.mark.heads[0] == 0 && reader->catalog.is_new);

    return is_explained && !is_spoken_for(reader, file) && claim_if_it_fits(reader, file, known);
}

static bool note_likeness(struct reader *reader, struct watched_file *file, struct known_file *known) {
    file->doubt.is_alike = true;
    file->doubt.is_unsure |= known->doubt_scan == reader->scan;
    return false;
}

/* ---- Files that are out of sight ---- */

/*
 * An editor's copy may have been rotated by the time it is seen, and takes the row since it holds more. An
 * archive that holds no more waits for the row, since the writer may go on with the original.
 */
static void compare_with_stray(struct reader *reader, struct watched_file *file, struct watched_file *stray) {
    uint32_t failure_count = reader->failure_count;

    if ((file->seen.family != stray->seen.family && file->seen.family != 0 && !file->look.is_archive) ||
        !marks_begin_alike(&file->look.head, &stray->look.head) || !file_probe(reader, file, true)) {
        file->doubt.is_unsure |= reader->failure_count != failure_count;
        return;
    }
    bool is_longer = file->look.size > stray->seen.facts.size;
    bool is_same = (file->look.is_archive && !is_longer && file->look.size >= MARK_END_BYTES) ||
                   (is_longer ? file_repeats(reader, stray, file) : file_repeats(reader, file, stray));
    file->doubt.is_unsure |= reader->failure_count != failure_count;
    file->doubt.is_double |= is_same && !is_longer;
    file->look.was_double |= file->doubt.is_double;
    if (is_same && is_longer) {
        file_claim(reader, file, stray->known);
        stray->known = NULL;
    }
}

/* A stray's row may have nothing read yet, so its own beginning is looked up. */
static void seek_doubles(struct pairing *pairing, struct watched_file *stray) {
    struct reader *reader = pairing->reader;

    if (!file_probe(reader, stray, false)) {
        stray->doubt.is_unsure = true;
        return;
    }
    unsigned count = head_count(stray->look.head.offset);
    for (unsigned index = 0; index < count; index++) {
        uint64_t key = head_key(&stray->look.head, index);
        size_t first = find_key(pairing, key);
        for (size_t place = first; place < first + TRIES_MAX && has_key_at(pairing, place, key); place++) {
            struct watched_file *file = reader->files.items[pairing->candidates.items[place].index];
            if (stray->known != NULL && is_open_to_rows(file) &&
                index + 1 == MIN(count, head_count(file->look.head.offset)))
                compare_with_stray(reader, file, stray);
        }
    }
}

/* ---- Short copies ---- */

static bool first_byte_of_free(const struct reader *reader, const struct known_file *known, uint64_t *key) {
    *key = head_key(&known->progress.mark, 0);
    return *key != 0 && known_is_free(reader, known) && !known->was_copied;
}

/* An archive is short if the writer went on with the file that it was made from. */
static bool try_short_copy(struct reader *reader, struct watched_file *file, struct known_file *known) {
    const struct file_mark *mark = &known->progress.mark;
    const struct watched_file *named = index_find(&reader->by_name, &known->name, by_number);
    bool was_truncated = known_is_being_replaced(reader, known) && named != NULL && named != file &&
                         identity_equal(named->seen.facts.identity, known->identity) && named->known == NULL;
    bool is_explained =
        file->look.is_archive
            ? file->look.head.offset >= TELLING_HEAD_BYTES ||
                  (is_of_family(file, known) && known->missed_ns == 0 &&
                   (file->look.was_double || file->look.head.offset >= TELLING_HEAD_BYTES / 4))
            : was_truncated && (is_of_family(file, known) || file->look.head.offset >= TELLING_HEAD_BYTES);
    struct file_mark end;

    if (!is_explained || !marks_begin_alike(&file->look.head, mark) || is_spoken_for(reader, file))
        return false;
    file->look.size = file->look.is_archive ? file->look.size : 0; /* It may have been unfinished then. */
    /* The row's own file may be one that could not be read, or that moved while the names were listed. */
    file->doubt.is_unsure = !file_mark_end(reader, file, &end) || reader->failure_count != 0;
    if (file->doubt.is_unsure || end.offset >= mark->offset)
        return false;
    known->progress.mark = end;
    known->progress.size = end.offset;
    known->progress.digest = 0;
    file_claim(reader, file, known);
    return true;
}

/* The copy may have been unfinished when it got its row, and when this scan saw it. */
static void end_copied_row(struct reader *reader, struct watched_file *file, struct known_file *original) {
    struct file_progress *progress = &file->known->progress;
    struct file_mark end;

    file->look.size = 0;
    if (!file_mark_end(reader, file, &end))
        return;
    progress->mark = end.offset <= original->progress.mark.offset ? end : original->progress.mark;
    progress->size = end.offset;
    progress->flags &= ~(unsigned)(FILE_COPY | (progress->mark.offset < end.offset ? FILE_FINISHED : 0));
    original->was_copied = true;
    catalog_save(&reader->catalog, file->known);
}

/* A copy that was noticed while its original was whole has a row already, and the original's is then over. */
static void end_copied_rows(struct reader *reader) {
    ARRAY_EACH (each, &reader->files) {
        struct known_file *copy = (*each)->known;
        if (copy == NULL || !(copy->progress.flags & FILE_COPY))
            continue;
        const struct watched_file *live = index_find(&reader->by_name, &(*each)->seen.family, by_number);
        for (struct known_file *known = catalog_find(&reader->catalog, (*each)->seen.family); known != NULL;
             known = known->next_of_name)
            if (known_is_free(reader, known) && (live == NULL || !live->doubt.has_zeros) &&
                copy->progress.mark.offset <= known->progress.mark.offset &&
                marks_begin_alike(&copy->progress.mark, &known->progress.mark))
                end_copied_row(reader, *each, known);
    }
}

/* ---- The whole ---- */

static void offer_heads(struct pairing *pairing) {
    struct reader *reader = pairing->reader;

    pairing->candidates.count = 0;
    ARRAY_EACH (each, &reader->files) {
        struct watched_file *file = *each;
        if (!is_open_to_rows(file) || processor_is_stopping(reader->processor))
            continue;
        if (!file_probe(reader, file, false)) {
            file->doubt.is_unsure = true;
            continue;
        }
        offer(pairing, 0, each);
        for (unsigned index = 0; index < head_count(file->look.head.offset); index++)
            offer(pairing, head_key(&file->look.head, index), each);
    }
}

static bool has_free_rows(const struct reader *reader) {
    for (const struct known_file *known = NULL; (known = catalog_next(&reader->catalog, known)) != NULL;)
        if (known_is_free(reader, known))
            return true;
    return false;
}

void match_files(struct reader *reader, bool is_complete) {
    struct pairing pairing = {reader, {0}, {0}};

    ARRAY_EACH (each, &reader->files)
        keep_own_row(reader, *each);
    ARRAY_EACH (each, &reader->files)
        if (is_open_to_rows(*each))
            offer(&pairing, (*each)->seen.facts.identity.inode, each);
    bool has_newcomers = pairing.candidates.count > 0;
    pair_up(&pairing, (struct pairing_rule){inode_of_free, try_same_inode});

    ARRAY_EACH (each, &reader->files)
        if ((*each)->is_stray)
            keep_stray_row(reader, *each);
    pairing.candidates.count = 0;
    ARRAY_EACH (each, &reader->files) {
        if (is_open_to_rows(*each))
            claim_by_name(reader, *each);
        if (is_open_to_rows(*each))
            offer(&pairing, (*each)->seen.facts.stamp.written, each);
    }
    pair_up(&pairing, (struct pairing_rule){stamp_of_free, claim_if_it_fits});

    if (has_newcomers && reader_splits_text(reader) && (reader->follows || has_free_rows(reader))) {
        end_copied_rows(reader);
        offer_heads(&pairing);
        sort_candidates(&pairing);
        ARRAY_EACH (each, &reader->files)
            if ((*each)->is_stray && (*each)->known != NULL)
                seek_doubles(&pairing, *each);
        pair_up(&pairing, (struct pairing_rule){head_of_free, try_same_content});
        pair_up(&pairing, (struct pairing_rule){first_byte_of_free, try_short_copy});
        pair_up(&pairing, (struct pairing_rule){head_of_claimed, note_likeness});
    }
    ARRAY_FINI(&pairing.candidates);
    ARRAY_FINI(&pairing.rows);
    if (processor_is_stopping(reader->processor))
        return;
    admit_new_files(reader);
    review_free_rows(reader, is_complete);
}
