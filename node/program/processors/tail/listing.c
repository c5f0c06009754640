#include "node/program/processors/tail/listing.h"

#include "node/program/base/clock.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* A longer number in a name is a date. */
enum { GENERATION_DIGITS_MAX = 4 };

static bool ends_in_generation(const char *name) {
    const char *dot = strrchr(name, '.');
    size_t digits = dot != NULL ? strspn(dot + 1, "0123456789") : 0;

    return digits > 0 && digits <= GENERATION_DIGITS_MAX && dot[1 + digits] == '\0';
}

/* Within one tick of the clock names decide: app.log.2 precedes app.log.1, and dates go forward. */
static int compare_age(const void *left_part, const void *right_part) {
    const struct log_part *left = left_part;
    const struct log_part *right = right_part;

    if (left->modified_ns != right->modified_ns)
        return left->modified_ns < right->modified_ns ? -1 : 1;
    bool counts_down = ends_in_generation(left->name);
    if (counts_down != ends_in_generation(right->name))
        return counts_down ? 1 : -1;
    return counts_down ? strverscmp(right->name, left->name) : strverscmp(left->name, right->name);
}

void sort_by_age(struct parts *parts) {
    if (parts->count > 1)
        qsort(parts->items, parts->count, sizeof *parts->items, compare_age);
}

static bool is_listed(const struct parts *parts, const struct stat *status) {
    for (size_t index = 0; index < parts->count; index++)
        if (part_is(&parts->items[index], status))
            return true;
    return false;
}

static int stops_glob(const char *directory, int cause) {
    (void)directory;
    return cause != ENOENT && cause != ENOTDIR && cause != EACCES;
}

bool list_rotated(const char *pattern, const struct log_part *live, const struct selection *selection,
                  struct listing_stamp *stamp, struct failure *failure) {
    glob_t found = {0};
    int outcome =
        pattern != NULL ? glob(pattern, GLOB_NOSORT | GLOB_BRACE, stops_glob, &found) : GLOB_NOMATCH;
    bool listed = outcome == 0 || outcome == GLOB_NOMATCH;

    *stamp = (struct listing_stamp){0};
    for (size_t index = 0; listed && index < found.gl_pathc; index++) {
        const char *name = found.gl_pathv[index];
        struct stat status;
        if (stat(name, &status) != 0 || !S_ISREG(status.st_mode) || (live != NULL && part_is(live, &status)))
            continue;
        stamp->names += XXH3_64bits_withSeed(name, strlen(name), status.st_ino);
        stamp->sizes +=
            XXH3_64bits_withSeed(&status.st_size, sizeof status.st_size, timespec_ns(status.st_ctim));
        if (selection != NULL && selection->admits(selection->context, name, &status) &&
            timespec_ns(status.st_mtim) >= selection->horizon_ns && !is_listed(selection->parts, &status))
            listed = parts_add(selection->parts, name, &status) != NULL;
    }
    if (!listed)
        fail_errno(failure, "cannot list %s", pattern);
    globfree(&found);
    return listed;
}

bool stamp_rotated(const char *pattern, const struct log_part *live, struct listing_stamp *stamp,
                   struct failure *failure) {
    return list_rotated(pattern, live, NULL, stamp, failure);
}
