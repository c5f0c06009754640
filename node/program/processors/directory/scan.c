#include "node/program/processors/directory/scan.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

/* The clock that stamps files lags by up to a tick, so a time this recent may still be given out. */
#define TICK_NS (50 * MILLISECOND_NS)

struct tree_walk {
    struct ingest *ingest;
    struct scan_summary *summary;
    uint64_t settle_ns;
    uint64_t ceiling_ns;
    bool is_resuming;  /* It has yet to pass the place where an earlier node stopped. */
    bool is_partial;   /* A path that it did not see may exist all the same. */
    bool saw_anything; /* An empty root may be a mount point whose storage is away. */
    char path[PATH_MAX];
};

/* ---- Lists of names ----------------------------------------------------------------------------- */

struct names {
    struct encoder text;
    size_t count;
    const char **sorted;
};

static void names_add(struct names *names, const char *name, const char *suffix) {
    encode_raw(&names->text, name, strlen(name));
    record_add_text(&names->text, suffix);
    names->count++;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool names_sort(struct names *names) {
    struct record_reader text = {.rest = encoder_slice(&names->text)};

    if (names->count == 0)
        return true;
    if (names->text.failed || (names->sorted = calloc(names->count, sizeof *names->sorted)) == NULL)
        return false;
    for (size_t index = 0; index < names->count; index++)
        names->sorted[index] = record_text(&text);
    qsort(names->sorted, names->count, sizeof *names->sorted, compare_names);
    return true;
}

static void names_free(struct names *names) {
    encoder_fini(&names->text);
    free(names->sorted);
    *names = (struct names){0};
}

/* ---- Listing a folder --------------------------------------------------------------------------- */

struct listing {
    struct names files;   /* Those that are due. */
    struct names folders; /* Each with its slash, so that the walk goes in the order of whole paths. */
    uint64_t born_ns;     /* 0 where the file system does not say. */
    uint64_t watermark_ns;
    uint64_t newest_ns;
};

static void expect_at(struct tree_walk *walk, uint64_t ripe_ns) {
    walk->summary->ripe_ns = MIN(walk->summary->ripe_ns, ripe_ns);
}

static void sort_in(struct tree_walk *walk, struct listing *listing, const char *name,
                    const struct entry *entry) {
    struct table *owed = &walk->ingest->progress.owed;

    if (entry->kind == ENTRY_FOLDER) {
        names_add(&listing->folders, name, "/");
        return;
    }
    bool is_owed = owed->count > 0 && table_find(owed, table_key(walk->path, name)) != NULL;
    if (entry->kind != ENTRY_FILE) {
        ingest_report_skipped(walk->ingest, walk->path, name, entry_refusal(entry));
        /* Its target may come within reach without any change of time. */
        if ((entry->kind == ENTRY_BROKEN_LINK || entry->kind == ENTRY_OUTSIDE_LINK) &&
            entry->changed_ns > listing->watermark_ns && owed->count < OWED_MAX / 2)
            table_add(owed, table_key(walk->path, name));
    } else if (entry->changed_ns > walk->ceiling_ns) {
        table_find(&walk->ingest->progress.delivered,
                   entry_version(entry, walk->path, name).key); /* Keeps its row. */
        expect_at(walk, entry->changed_ns + walk->settle_ns);
    } else if (entry->changed_ns > listing->watermark_ns || is_owed) {
        names_add(&listing->files, name, "");
        listing->newest_ns = MAX(listing->newest_ns, entry->changed_ns);
    }
}

static uint64_t birth_time_ns(int fd) {
    struct statx status;

    if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) != 0 || (status.stx_mask & STATX_BTIME) == 0)
        return 0;
    return (uint64_t)status.stx_btime.tv_sec * SECOND_NS + status.stx_btime.tv_nsec;
}

/* Another folder under a known name starts from nothing. */
static uint64_t watermark_of(struct tree_walk *walk, uint64_t born_ns) {
    struct directory_progress *progress = &walk->ingest->progress;
    const struct table_row *row = table_find(&progress->folders, table_key(walk->path, ""));

    if (row == NULL)
        return progress->untracked_watermark_ns;
    uint64_t known_ns = row->values[FOLDER_BIRTH_TIME];
    return known_ns == born_ns || known_ns == 0 || born_ns == 0 ? row->values[FOLDER_WATERMARK] : 0;
}

/* Returns false with errno set. */
static bool list(struct tree_walk *walk, DIR *stream, struct listing *listing) {
    struct stat status;

    if (fstat(dirfd(stream), &status) != 0)
        return false;
    listing->born_ns = birth_time_ns(dirfd(stream));
    listing->watermark_ns = watermark_of(walk, listing->born_ns);
    record_add_text(&walk->summary->folders, walk->path);
    record_add_number(&walk->summary->folders, change_time_ns(&status));
    /* A further change within the same tick would not show in that time. */
    if (change_time_ns(&status) + TICK_NS > realtime_ns())
        expect_at(walk, change_time_ns(&status) + TICK_NS);

    while (!processor_is_stopping(walk->ingest->processor)) {
        struct entry entry;
        errno = 0;
        const struct dirent *found = readdir(stream);
        if (found == NULL)
            return errno == 0 && names_sort(&listing->files) && names_sort(&listing->folders);
        if (found->d_name[0] == '.')
            continue;
        walk->saw_anything = true;
        if (entry_look_up(&walk->ingest->tree, (struct folder){dirfd(stream), walk->path}, found->d_name,
                          &entry))
            sort_in(walk, listing, found->d_name, &entry);
        else if (errno != ENOENT)
            return false;
    }
    return false;
}

/* ---- Taking in its files ------------------------------------------------------------------------ */

/* It rises to a time that the file system gave out, not to the ceiling, which is by this machine's clock. */
static void raise_watermark(struct tree_walk *walk, const struct listing *listing) {
    struct directory_progress *progress = &walk->ingest->progress;
    struct table_row *row = table_add(&progress->folders, table_key(walk->path, ""));
    uint64_t watermark_ns = MAX(listing->watermark_ns, listing->newest_ns);

    progress->round.newest_ns = MAX(progress->round.newest_ns, watermark_ns);
    if (row != NULL) {
        row->values[FOLDER_WATERMARK] = watermark_ns;
        row->values[FOLDER_BIRTH_TIME] = listing->born_ns;
        return;
    }
    if (!progress->round.has_untracked && progress->untracked_watermark_ns == 0)
        processor_report(
            walk->ingest->processor,
            "%s has more than %d folders, so the files of a folder that is moved in whole may be "
            "missed; copy folders in instead",
            walk->ingest->config->path, FOLDERS_MAX);
    progress->round.has_untracked = true;
}

static bool take_files(struct tree_walk *walk, int folder_fd, const struct listing *listing) {
    struct ingest *ingest = walk->ingest;
    struct round *round = &ingest->progress.round;
    int order = walk->is_resuming ? strcmp(walk->path, round->folder) : 1;

    if (order < 0)
        return true;
    walk->is_resuming = false;
    for (size_t index = 0; index < listing->files.count; index++) {
        const char *name = listing->files.sorted[index];
        if (order == 0 && strcmp(name, round->name) <= 0)
            continue;
        if (processor_is_stopping(ingest->processor) ||
            !ingest_file(ingest, (struct folder){folder_fd, walk->path}, name, walk->ceiling_ns))
            return false;
        if (!ingest->config->deletes) {
            snprintf(round->folder, sizeof round->folder, "%s", walk->path);
            snprintf(round->name, sizeof round->name, "%s", name);
        }
        if (!ingest_commit_if_due(ingest))
            return false;
    }
    if (!ingest->config->deletes && walk->saw_anything)
        raise_watermark(walk, listing);
    return ingest_commit_if_due(ingest);
}

/* ---- The walk ----------------------------------------------------------------------------------- */

/* Its watermark stays where it is, so nothing in it is lost. */
static void pass_over_folder(struct tree_walk *walk) {
    walk->is_partial = true;
    if (errno == TREE_PRIVATE)
        ingest_report_skipped(walk->ingest, walk->path, "", tree_refusal(errno));
    else if (errno != ENOENT)
        ingest_report_errno(walk->ingest, "read", walk->path, "");
}

/* Leaves in `listing` the folders to visit next. None is open by then, so depth costs no descriptors. */
static bool visit_files(struct tree_walk *walk, struct listing *listing) {
    uint64_t start_ns = thread_cpu_ns();
    int fd = tree_open_folder(&walk->ingest->tree, walk->path);
    DIR *stream = fd >= 0 ? fdopendir(fd) : NULL;
    bool is_listed = stream != NULL && list(walk, stream, listing);
    bool goes_on = !processor_is_stopping(walk->ingest->processor);

    if (goes_on && !is_listed) {
        pass_over_folder(walk);
        names_free(&listing->folders);
    }
    walk->summary->cost_ns += thread_cpu_ns() - start_ns;
    goes_on = goes_on && (!is_listed || take_files(walk, fd, listing));
    names_free(&listing->files);
    if (stream != NULL)
        closedir(stream);
    else
        close_fd(&fd);
    return goes_on;
}

static bool visit(struct tree_walk *walk) {
    struct listing listing = {0};
    size_t length = strlen(walk->path);
    bool goes_on = visit_files(walk, &listing);

    for (size_t index = 0; goes_on && index < listing.folders.count; index++) {
        const char *name = listing.folders.sorted[index];
        if (length + strlen(name) >= sizeof walk->path) {
            ingest_report_skipped(walk->ingest, walk->path, name, "nested too deeply");
            continue;
        }
        memcpy(walk->path + length, name, strlen(name) + 1);
        goes_on = visit(walk);
        walk->path[length] = '\0';
    }
    names_free(&listing.folders);
    return goes_on;
}

static void end_round(struct tree_walk *walk) {
    struct ingest *ingest = walk->ingest;
    struct directory_progress *progress = &ingest->progress;
    bool saw_all = !walk->is_partial && walk->saw_anything;

    if (progress->round.has_untracked)
        progress->untracked_watermark_ns = MAX(progress->round.newest_ns, 1);
    else if (saw_all)
        progress->untracked_watermark_ns = 0;
    if (walk->saw_anything || progress->round.name[0] == '\0')
        progress->round = (struct round){0};
    table_sweep(&progress->folders, saw_all);
    table_sweep(&progress->owed, saw_all);
    table_sweep(&progress->delivered, saw_all);
    table_sweep(&ingest->told, true);
}

static bool walk_tree(struct tree_walk *walk, uint64_t now_ns) {
    struct ingest *ingest = walk->ingest;
    struct round *round = &ingest->progress.round;

    walk->is_resuming = walk->is_partial = round->name[0] != '\0';
    walk->ceiling_ns = walk->is_resuming ? round->ceiling_ns : now_ns - MIN(now_ns, walk->settle_ns);
    round->ceiling_ns = walk->ceiling_ns;
    if (!visit(walk))
        return false;
    end_round(walk);
    if (!ingest_finish(ingest))
        return false;
    if (ingest->is_clogged && ingest->progress.delivered.count == DELIVERED_MAX)
        return fail(
            &ingest->processor->failure,
            "%d delivered files under %s cannot be deleted, so no more are taken; check the permissions",
            DELIVERED_MAX, ingest->config->path);
    return !walk->summary->folders.failed || fail(&ingest->processor->failure, "out of memory");
}

bool scan(struct ingest *ingest, struct scan_summary *summary) {
    struct tree_walk walk = {
        .ingest = ingest, .summary = summary, .settle_ns = MAX(ingest->config->settle_ns, TICK_NS)};

    summary->folders.size = 0;
    summary->ripe_ns = UINT64_MAX;
    summary->cost_ns = 0;
    ingest->told_count = 0;
    ingest->is_clogged = false;
    uint64_t now_ns = realtime_ns(); /* First, so that a secret too new for the tree is above the ceiling. */
    if (!tree_open(&ingest->tree, ingest->processor->host, ingest->config->path, ingest->config->links)) {
        ingest_report_errno(ingest, "read", "", "");
        return true;
    }
    bool goes_on = walk_tree(&walk, now_ns);
    tree_close(&ingest->tree);
    return goes_on;
}

bool folders_have_changed(const struct scan_summary *summary, const char *root) {
    struct record_reader folders = {.rest = encoder_slice(&summary->folders)};
    int root_fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool has_changed = (root_fd >= 0) != (folders.rest.size > 0);

    while (!has_changed && folders.rest.size > 0) {
        struct stat status;
        has_changed = fstatat(root_fd, record_text(&folders), &status, AT_EMPTY_PATH) != 0 ||
                      change_time_ns(&status) != record_number(&folders);
    }
    close_fd(&root_fd);
    return has_changed;
}
