/*
 * Each mark goes to at most one file, which must begin with the bytes that the mark covers. A file that is
 * left without a mark is new, and is read from its start. That one rule covers rotation by rename, rotation
 * by copy, any number of either, and another machine's inode numbers. What remains is to choose between
 * files that begin alike, in this order:
 *
 *   1. A file that has the mark's inode.
 *   2. Rotated files, oldest first, unless they merely repeat the live file, as a copy does until the
 *      original is truncated.
 *   3. The live file.
 *   4. A deleted file that is still open here.
 *   5. A copy of the live file that ends before its mark, since more was read before the truncation.
 */
#include "node/program/processors/tail/reconcile.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/processors/tail/vetting.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

/* So many marks fit a state's value. */
enum { PARTS_MAX = 10000 };

struct draft_parts {
    struct reconciler *reconciler;
    struct parts parts;
    struct log_part *live;
    struct tree tree; /* Of the rotated parts, while they are listed. */
    struct listing_stamp stamp;
    struct encoder marks;  /* Of struct mark. One that has been given away has offset 0. */
    struct mark live_mark; /* As it was before the reconciliation. */
    struct failure unreadable;
    const struct log_part *missed_archive;
    bool is_unsteady;
};

static struct mark *marks_begin(const struct draft_parts *draft) {
    return (struct mark *)draft->marks.data;
}

static size_t mark_count(const struct draft_parts *draft) {
    return draft->marks.size / sizeof(struct mark);
}

static struct mark *free_live_mark(const struct draft_parts *draft) {
    for (size_t index = 0; index < mark_count(draft); index++)
        if (marks_begin(draft)[index].is_live && marks_begin(draft)[index].offset > 0)
            return &marks_begin(draft)[index];
    return NULL;
}

/* ---- Finding the files -------------------------------------------------------------------------- */

/* Keeps hold of a file that was open, since a writer may go on with it wherever it has moved. */
static bool carry_over(struct parts *parts, const struct log_part *old, const struct log_part *live) {
    struct log_part *part = NULL;
    struct stat status;

    if (old->fd < 0 || !(old->is_live || old->was_live) || fstat(old->fd, &status) != 0 ||
        (live != NULL && part_is(live, &status)))
        return true;
    for (size_t index = 0; index < parts->count; index++)
        if (part_is(&parts->items[index], &status))
            part = &parts->items[index];
    if (part == NULL) {
        if ((part = parts_add(parts, old->name, &status)) == NULL)
            return false;
        part->is_stray = true;
        part->is_unlinked = status.st_nlink == 0;
    }
    part->was_live = true;
    part->grown_ns = old->is_live ? monotonic_ns() : MAX(part->grown_ns, old->grown_ns);
    part->fd = fcntl(old->fd, F_DUPFD_CLOEXEC, 0);
    return part->fd >= 0;
}

static void tell_skipped(struct reconciler *reconciler, const char *name, const char *why) {
    uint64_t key = table_key("", name);

    reconciler->told_skipped.count_max = PARTS_MAX;
    if (table_find(&reconciler->told_skipped, key) == NULL &&
        table_add(&reconciler->told_skipped, key) != NULL)
        processor_report(reconciler->processor, "skipping %s, which is %s", name, why);
}

/* A part that is left out for a passing reason would lose its mark, so then the reconciliation does not
 * count. */
static bool admits(void *context, const char *name, const struct stat *status) {
    struct draft_parts *draft = context;

    if (draft->tree.fd >= 0 && tree_yields(&draft->tree, name, status))
        return true;
    if (draft->tree.fd >= 0 && tree_refusal(errno) != NULL)
        tell_skipped(draft->reconciler, name, tree_refusal(errno));
    else if (draft->tree.fd < 0 || errno == ENOENT || errno == ESTALE)
        draft->is_unsteady = true;
    else
        fail_errno(&draft->unreadable, "cannot read %s", name);
    return false;
}

static bool find_rotated(struct draft_parts *draft, const struct log_part *live) {
    struct reconciler *reconciler = draft->reconciler;
    const struct tail_config *config = reconciler->config;
    struct failure *failure = &reconciler->processor->failure;
    const struct selection selection = {&draft->parts, reconciler->position->horizon_ns, admits, draft};

    if (config->rotated == NULL)
        return true;
    if (!open_tree_of_glob(&draft->tree, reconciler->processor->host, config->rotated, config->links) &&
        errno != ENOENT && errno != ENOTDIR && errno != EACCES)
        return fail_errno(failure, "cannot list %s", config->rotated);
    bool is_listed = list_rotated(config->rotated, live, &selection, &draft->stamp, failure);
    tree_close(&draft->tree);
    table_sweep(&reconciler->told_skipped, true);
    return is_listed;
}

static bool find_files(struct draft_parts *draft, struct log_part *live, const struct stat *live_status) {
    const struct reconciler *reconciler = draft->reconciler;
    const struct tail_position *position = reconciler->position;
    struct failure *failure = &reconciler->processor->failure;

    if (!find_rotated(draft, live))
        return false;
    if (draft->parts.count > PARTS_MAX)
        return fail(failure, "more than %d files match %s; move the old ones away, or narrow `rotated`",
                    PARTS_MAX, reconciler->config->rotated);
    for (size_t index = 0; index < position->parts.count; index++)
        if (!carry_over(&draft->parts, &position->parts.items[index], live))
            return fail_errno(failure, "cannot follow %s", position->parts.items[index].name);
    sort_by_age(&draft->parts);
    if (live == NULL)
        return true;
    if ((draft->live = parts_add(&draft->parts, reconciler->config->path, live_status)) == NULL)
        return fail(failure, "out of memory");
    draft->live->is_live = true;
    draft->live->fd = live->fd;
    live->fd = -1;
    return true;
}

/* ---- Giving out the marks ----------------------------------------------------------------------- */

static void set_aside(struct draft_parts *draft, struct log_part *part) {
    if (errno == ENOENT || errno == ESTALE)
        draft->is_unsteady |= part->fd < 0;
    else
        fail_errno(&draft->unreadable, "cannot read %s", part->name);
    part->is_ignored = true;
}

/* The longest free mark that fits the part, or NULL. */
static struct mark *best_mark(const struct draft_parts *draft, const struct log_part *part,
                              bool needs_inode) {
    struct mark *best = NULL;

    for (size_t index = 0; index < mark_count(draft); index++) {
        struct mark *mark = &marks_begin(draft)[index];
        if (mark->offset > (best != NULL ? best->offset : 0) && (mark->is_live || !part->is_live) &&
            (!needs_inode || mark->inode == part->inode) && (part->is_live || mark->offset <= part->size) &&
            part_begins_with(part, mark->offset, mark->fingerprint))
            best = mark;
    }
    return best;
}

/* The live mark stays that until there is another live file, since its own may come back. */
static void give(const struct draft_parts *draft, struct log_part *part, struct mark *mark) {
    if (mark == NULL)
        return;
    bool is_live = part->is_live || (mark->is_live && draft->live == NULL);
    part->mark = (struct mark){mark->offset, mark->fingerprint, part->inode, is_live};
    mark->offset = 0;
}

static void mark_as_finished(struct draft_parts *draft, struct log_part *part) {
    struct mark whole = {.offset = part->size};

    if (fingerprint_file(part->fd, part->size, &whole.fingerprint))
        give(draft, part, &whole);
    else
        set_aside(draft, part);
}

static bool repeats_live_file(const struct draft_parts *draft, const struct log_part *part) {
    uint64_t fingerprint;

    return draft->live != NULL && fingerprint_file(part->fd, part->size, &fingerprint) &&
           part_begins_with(draft->live, part->size, fingerprint);
}

static void match_by_inode(struct draft_parts *draft, struct log_part *part) {
    if (!part->is_unlinked)
        give(draft, part, best_mark(draft, part, true));
}

static void match_by_content(struct draft_parts *draft, struct log_part *part) {
    const struct tail_position *position = draft->reconciler->position;
    bool is_compressed = false;

    if (part->is_stray)
        return;
    if (!part->is_live && !part_is_compressed(part, &is_compressed)) {
        set_aside(draft, part);
        return;
    }
    if (is_compressed) {
        part->is_ignored = true;
        if (part->modified_ns > position->newest_ns)
            draft->missed_archive = part;
        return;
    }
    struct mark *mark = best_mark(draft, part, false);
    if (!part->is_live && part->size > 0 && (mark == NULL || mark->is_live) && repeats_live_file(draft, part))
        part->is_ignored = true;
    else
        give(draft, part, mark);
}

static void match_unlinked(struct draft_parts *draft, struct log_part *part) {
    if (!part->is_unlinked)
        return;
    give(draft, part, best_mark(draft, part, true));
    /* If another file has taken its mark, that one is a copy and takes its place. */
    part->is_ignored = part->mark.offset == 0 && draft->live_mark.offset > 0;
}

static void match_short_copy(struct draft_parts *draft, struct log_part *part) {
    const struct prefix_fingerprints *prefixes = &draft->reconciler->position->prefixes;
    struct mark *mark = free_live_mark(draft);

    if (mark == NULL || part->is_live || part->is_stray || part->size == 0 || part->size >= mark->offset)
        return;
    unsigned power = prefix_count(part->size) - 1;
    if (part_begins_with(part, UINT64_C(1) << power, prefixes->fingerprints[power])) {
        mark_as_finished(draft, part);
        mark->offset = 0;
    }
}

static void pass_over_history(struct draft_parts *draft, struct log_part *part) {
    if (draft->reconciler->position->is_new && !part->is_live)
        mark_as_finished(draft, part);
}

/* There may be more parts than a process can have open, so each is open only for its turn. */
static void for_each_unmarked(struct draft_parts *draft,
                              void (*match)(struct draft_parts *, struct log_part *)) {
    for (size_t index = 0; index < draft->parts.count; index++) {
        struct log_part *part = &draft->parts.items[index];
        bool was_open = part->fd >= 0;
        if (part->mark.offset > 0 || part->is_ignored)
            continue;
        if (part_open(part))
            match(draft, part);
        else
            set_aside(draft, part);
        if (!was_open || part->is_ignored)
            close_fd(&part->fd);
    }
}

/* ---- The outcome -------------------------------------------------------------------------------- */

static void report_live_mark(const struct draft_parts *draft) {
    struct processor *processor = draft->reconciler->processor;
    const struct tail_config *config = draft->reconciler->config;
    uint64_t offset = draft->live_mark.offset;

    if (offset == 0 || draft->live == NULL || draft->live->mark.offset > 0)
        return;
    bool is_same_inode = draft->live->inode == draft->live_mark.inode;
    if (free_live_mark(draft) != NULL)
        processor_report(processor,
                         "%s was truncated or replaced after %" PRIu64
                         " bytes had been read, and is read from "
                         "its start; any lines after those are lost; %s",
                         config->path, offset,
                         config->rotated == NULL ? "set `rotated` to where rotation puts them"
                                                 : "check that `rotated` matches them, uncompressed");
    else if (is_same_inode)
        processor_report(processor,
                         "%s was copied and truncated; lines written between the two steps may be lost; "
                         "rotate by renaming to avoid that",
                         config->path);
    else
        return;
    draft->reconciler->position->truncated_bytes = offset;
}

static void report(const struct draft_parts *draft) {
    struct reconciler *reconciler = draft->reconciler;

    report_live_mark(draft);
    if (draft->missed_archive != NULL && !reconciler->has_run && !reconciler->position->is_new)
        processor_report(reconciler->processor,
                         "%s was compressed while no node was reading, and is passed over; if its lines are "
                         "missing, decompress it in place",
                         draft->missed_archive->name);
    if (has_failed(&draft->unreadable) && !reconciler->told_unreadable)
        processor_report(reconciler->processor, "%s", draft->unreadable.message);
    reconciler->told_unreadable = has_failed(&draft->unreadable);
}

static void adopt(struct draft_parts *draft) {
    struct reconciler *reconciler = draft->reconciler;
    struct tail_position *position = reconciler->position;

    /* A mark outlives its file only while that may be a passing fault, such as a missing mount. */
    position->loose_marks.size = 0;
    for (size_t index = 0; index < mark_count(draft); index++) {
        struct mark mark = marks_begin(draft)[index];
        mark.is_live &= draft->live == NULL;
        if (mark.offset > 0 && (draft->live == NULL || has_failed(&draft->unreadable)) &&
            position->loose_marks.size / sizeof mark + draft->parts.count < PARTS_MAX)
            encode_raw(&position->loose_marks, &mark, sizeof mark);
    }
    parts_free(&position->parts);
    position->parts = draft->parts;
    draft->parts = (struct parts){0};
    if (position->is_new)
        position->newest_ns = realtime_ns();
    position->is_new = false;
    reconciler->stamp = draft->stamp;
    reconciler->has_run = true;
}

static bool live_file_is_as_before(const struct draft_parts *draft, struct mark before) {
    struct stat status;
    int fd = open_live_file(draft->reconciler->processor->host, draft->reconciler->config, &status);

    if (fd < 0)
        return draft->live == NULL;
    close_fd(&fd);
    return draft->live != NULL && part_is(draft->live, &status) &&
           part_begins_with(draft->live, before.offset, before.fingerprint);
}

/* The live file is looked at before the others and again after them, so no rotation can fall between. */
static enum reconcile_result reconcile_around(struct draft_parts *draft, struct log_part *live,
                                              const struct stat *status) {
    const struct tail_config *config = draft->reconciler->config;
    struct failure *failure = &draft->reconciler->processor->failure;
    struct mark before = {.offset = live != NULL ? (uint64_t)status->st_size : 0};
    struct listing_stamp after;

    if (live != NULL && !fingerprint_file(live->fd, before.offset, &before.fingerprint)) {
        fail_errno(failure, "cannot read %s", config->path);
        return RECONCILE_FAILED;
    }
    if (!find_files(draft, live, status))
        return RECONCILE_FAILED;
    for_each_unmarked(draft, match_by_inode);
    for_each_unmarked(draft, match_by_content);
    for_each_unmarked(draft, match_unlinked);
    for_each_unmarked(draft, match_short_copy);
    for_each_unmarked(draft, pass_over_history);

    if (!stamp_rotated(config->rotated, draft->live, &after, failure))
        return RECONCILE_FAILED;
    if (draft->is_unsteady || after.names != draft->stamp.names || !live_file_is_as_before(draft, before))
        return RECONCILE_UNSTEADY;
    report(draft);
    adopt(draft);
    return RECONCILE_DONE;
}

enum reconcile_result reconcile(struct reconciler *reconciler) {
    struct draft_parts draft = {.reconciler = reconciler};
    enum reconcile_result result = RECONCILE_FAILED;
    struct stat status = {0};
    struct log_part live = {.fd = open_live_file(reconciler->processor->host, reconciler->config, &status)};

    live.device = status.st_dev;
    live.inode = status.st_ino;
    position_list_marks(reconciler->position, &draft.marks);
    const struct mark *live_mark = free_live_mark(&draft);
    if (live_mark != NULL)
        draft.live_mark = *live_mark;
    if (draft.marks.failed || reconciler->position->loose_marks.failed)
        fail(&reconciler->processor->failure, "out of memory");
    else
        result = reconcile_around(&draft, live.fd >= 0 ? &live : NULL, &status);
    close_fd(&live.fd);
    parts_free(&draft.parts);
    encoder_fini(&draft.marks);
    return result;
}
