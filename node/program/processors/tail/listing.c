/* Finds the live files and their rotated parts. */
#include "node/program/processors/tail/tail.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <sys/inotify.h>

#define MISSING_GRACE_NS (5 * SECOND_NS)
#define WILDCARDS "*?["

/* A longer number in a name is a date. */
enum { GENERATION_DIGITS_MAX = 4 };

/* ---- Order ---- */

static bool has_generation(const struct sighting *part) {
    const char *suffix = part->path + part->live_length;
    size_t digits = strspn(suffix + 1, "0123456789");

    return *suffix == '.' && digits <= GENERATION_DIGITS_MAX &&
           (suffix[1 + digits] == '\0' || suffix[1 + digits] == '.');
}

int tail_compare(const void *left_file, const void *right_file) {
    const struct watched_file *a = *(struct watched_file *const *)left_file;
    const struct watched_file *b = *(struct watched_file *const *)right_file;
    int is_live[] = {a->name == a->seen.family && !a->is_stray, b->name == b->seen.family && !b->is_stray};

    if (a->seen.family != b->seen.family)
        return by_number(&a->seen.family, &b->seen.family);
    if (is_live[0] != is_live[1])
        return is_live[0] - is_live[1];
    if (a->seen.facts.modified_ns != b->seen.facts.modified_ns)
        return by_number(&a->seen.facts.modified_ns, &b->seen.facts.modified_ns);

    /* Within one tick of the clock names decide: app.log.2 precedes app.log.1, and dates go forward. */
    bool counts_down = has_generation(&a->seen);
    if (counts_down != has_generation(&b->seen))
        return counts_down ? 1 : -1;
    return counts_down ? strverscmp(b->seen.path, a->seen.path) : strverscmp(a->seen.path, b->seen.path);
}

/* ---- One path ---- */

static bool is_live_name(const struct tail *tail, const char *path) {
    const struct selection selection = {(const char *[]){basename(tail->config->path), NULL},
                                        tail->config->exclude};

    return tail->is_glob ? fnmatch(tail->config->path, path, FNM_PATHNAME | FNM_PERIOD) == 0 &&
                               selection_admits(&selection, path + tail->root_length)
                         : strcmp(path, tail->config->path) == 0;
}

/* The length of PATH in a path like PATH.N... or PATH-N..., and otherwise of the whole. */
static size_t live_length_of(const struct tail *tail, const char *path) {
    char live[PATH_MAX];
    const char *slash = strrchr(path, '/');

    for (const char *at = slash != NULL ? slash + 1 : path; (at = strpbrk(at, ".-")) != NULL; at++) {
        if (at[1] < '0' || at[1] > '9' || at - path >= PATH_MAX)
            continue;
        (void)snprintf(live, sizeof live, "%.*s", (int)(at - path), path);
        if (is_live_name(tail, live))
            return (size_t)(at - path);
    }
    return strlen(path);
}

static void tell_of_absence(struct tail *tail, const char *why) {
    if (monotonic_ns() >= tail->missing_due_ns)
        reader_tell(&tail->reader, tail->config->path, "%s %s", tail->config->path, why);
    else
        tail->reader.scan_due_ns = MIN(tail->reader.scan_due_ns, tail->missing_due_ns);
}

/* Merely opening a FIFO or a device can disturb it. A file that is watched has been let in before. */
static bool examine(struct tail *tail, struct sighting *sighting) {
    struct reader *reader = &tail->reader;
    uint64_t name = reader_name_of(sighting->key);
    const struct watched_file *watched = index_find(&reader->by_name, &name, by_number);

    if (!facts_get(AT_FDCWD, sighting->path, AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC, &sighting->facts) ||
        ((sighting->is_link = S_ISLNK(sighting->facts.mode)) &&
         !facts_get(AT_FDCWD, sighting->path, AT_STATX_FORCE_SYNC, &sighting->facts))) {
        if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP) {
            reader_tell_errno(reader, "read", sighting->path);
            tail->is_complete = false;
        }
        return false;
    }
    if (!S_ISREG(sighting->facts.mode)) {
        if (!sighting->is_part && !tail->is_glob)
            reader_tell(reader, sighting->path, "%s is not a plain file; waiting for one", sighting->path);
        tail->missing_due_ns = sighting->is_part ? tail->missing_due_ns : monotonic_ns() + MISSING_GRACE_NS;
        return false;
    }
    if (watched != NULL && facts_of_same_file(&watched->seen.facts, &sighting->facts))
        return true;
    int fd = tail_open(tail, sighting);
    const char *refusal = fd < 0 ? tree_refusal(errno) : NULL;
    close_fd(&fd);
    if (refusal != NULL)
        reader_tell(reader, sighting->path, "skipping %s, which is %s", sighting->path, refusal);
    return refusal == NULL;
}

/* Where there is no watch to be had, polling alone does the job. */
static void watch_folder(const struct tail *tail, const char *path, size_t length) {
    char folder[PATH_MAX] = ".";

    if (length > 0)
        (void)snprintf(folder, sizeof folder, "%.*s", (int)length, path);
    (void)inotify_add_watch(tail->notify_fd, folder,
                            IN_MODIFY | IN_CREATE | IN_MOVE | IN_DELETE | IN_ONLYDIR);
}

/* Returns whether it is a live file. */
static bool show(struct tail *tail, const char *path, bool is_from_rotated) {
    char live[PATH_MAX];
    char folder[PATH_MAX] = "./";
    size_t live_length = live_length_of(tail, path);
    struct sighting sighting = {.path = path,
                                .key = path + tail->root_length,
                                .folder = folder,
                                .live_length = live_length,
                                .is_part = !is_live_name(tail, path)};

    sighting.is_elsewhere = sighting.is_part && path[live_length] == '\0';
    if (live_length >= PATH_MAX || (sighting.is_elsewhere && !is_from_rotated) ||
        (sighting.is_part &&
         !selection_admits(&(struct selection){NULL, tail->config->exclude}, basename(path))))
        return false;
    (void)snprintf(live, sizeof live, "%.*s", (int)live_length, path);
    if (sighting.is_elsewhere) {
        sighting.key = path;
        sighting.filename = basename(tail->is_glob ? path : tail->config->path);
        sighting.family = tail->is_glob ? 0 : reader_name_of(tail->config->path + tail->root_length);
    } else {
        size_t folder_length = (size_t)(basename(path) - sighting.key);
        sighting.filename = basename(sighting.is_part ? live : path);
        sighting.family = reader_name_of(live + tail->root_length);
        if (folder_length > 0)
            (void)snprintf(folder, sizeof folder, "%.*s", (int)folder_length, sighting.key);
    }
    if (!examine(tail, &sighting))
        return false;
    size_t watched_count = tail->reader.files.count;
    reader_see(&tail->reader, &sighting);
    if (tail->reader.files.count > watched_count)
        watch_folder(tail, path, (size_t)(basename(path) - path));
    return !sighting.is_part;
}

/* ---- All paths ---- */

static _Thread_local struct tail *globbing; /* glob() gives its callback no context. */

static int note_unlisted(const char *folder, int cause) {
    if (cause != ENOENT && cause != ENOTDIR) {
        errno = cause;
        reader_tell_errno(&globbing->reader, "list", folder);
        globbing->is_complete &= cause == EACCES && globbing->is_glob;
    }
    return 0;
}

static size_t show_matches(struct tail *tail, const char *pattern, bool is_rotated) {
    glob_t found = {0};
    size_t live_count = 0;

    globbing = tail;
    tail->reader.catalog.lacks_memory |=
        glob(pattern, GLOB_NOSORT | (is_rotated ? GLOB_BRACE : 0), note_unlisted, &found) == GLOB_NOSPACE;
    for (size_t index = 0; index < found.gl_pathc && !processor_is_stopping(tail->reader.processor); index++)
        live_count += show(tail, found.gl_pathv[index], is_rotated);
    globfree(&found);
    return live_count;
}

static void show_parts(struct tail *tail) {
    struct encoder pattern = {0};

    for (const char *letter = tail->config->path; *letter != '\0'; letter++) {
        encode_raw(&pattern, "\\", !tail->is_glob && strchr(WILDCARDS "\\", *letter) != NULL);
        encode_raw(&pattern, letter, 1);
    }
    record_add_text(&pattern, "[.-][0-9]*");
    if (!(tail->reader.catalog.lacks_memory |= pattern.failed))
        show_matches(tail, encoder_text(&pattern), false);
    encoder_fini(&pattern);
    if (tail->config->rotated != NULL)
        show_matches(tail, tail->config->rotated, true);
}

static bool has_wildcard(const char *path) {
    return strpbrk(path, "*?") != NULL ||
           (strchr(path, '[') != NULL && strchr(strchr(path, '['), ']') != NULL);
}

bool tail_scan(struct tail *tail) {
    const char *path = tail->config->path;
    struct stat status;

    tail->is_glob = has_wildcard(path) && lstat(path, &status) != 0;
    const char *slash = memrchr(path, '/', tail->is_glob ? strcspn(path, WILDCARDS "\\") : strlen(path));
    tail->root_length = slash != NULL ? (size_t)(slash + 1 - path) : 0;
    tail->is_complete = true;
    watch_folder(tail, path, tail->root_length);

    reader_begin_scan(&tail->reader);
    if ((tail->is_glob ? show_matches(tail, path, false) : show(tail, path, false)) > 0)
        tail->missing_due_ns = monotonic_ns() + MISSING_GRACE_NS;
    else if (tail->is_glob)
        tell_of_absence(tail, "matches no file; waiting for one");
    else if (lstat(path, &status) != 0 && (errno == ENOENT || errno == ENOTDIR))
        tell_of_absence(tail, "does not exist; waiting for it");
    show_parts(tail);

    /* A first look that misses files would have them taken for new ones later. */
    return (tail->reader.is_first_look && !tail->is_complete &&
            (tail->legacy.is_present || tail->config->starts_at_end)) ||
           reader_end_scan(&tail->reader, tail->is_complete);
}
