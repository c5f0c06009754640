#include "node/program/processors/reader/selection.h"

#include <fnmatch.h>
#include <string.h>

bool name_is_temporary(const char *name) {
    static const char *const globs[] = {"*.tmp", "*.part", "*.filepart", "*.crdownload", "*~", NULL};

    for (const char *const *glob = globs; *glob != NULL; glob++)
        if (fnmatch(*glob, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool matches_any_name(const char *glob, const char *path) {
    for (const char *name = path; fnmatch(glob, name, FNM_PATHNAME | FNM_LEADING_DIR) != 0; name++)
        if (strchr(glob, '/') != NULL || (name = strchr(name, '/')) == NULL)
            return false;
    return true;
}

bool selection_excludes(const struct selection *selection, const char *path) {
    for (const char *const *glob = selection->exclude; glob != NULL && *glob != NULL; glob++)
        if (matches_any_name(*glob, path))
            return true;
    return false;
}

bool selection_admits(const struct selection *selection, const char *path) {
    const char *name = basename(path);
    bool is_temporary =
        name_is_temporary(name) && (selection->exclude == NULL || selection->exclude[0] != NULL);

    if (selection_excludes(selection, path))
        return false;
    if (selection->include == NULL)
        return !is_temporary;
    for (const char *const *glob = selection->include; *glob != NULL; glob++)
        if (fnmatch(*glob, strchr(*glob, '/') != NULL ? path : name, FNM_PATHNAME) == 0 &&
            (!is_temporary || name_is_temporary(*glob)))
            return true;
    return false;
}
