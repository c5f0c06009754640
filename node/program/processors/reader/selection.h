/* Which files a source reads. A glob with a slash is for the path below its root, others for a name. */
#pragma once

#include <stdbool.h>

/* Each list ends with NULL, and is NULL if it was not given. */
struct selection {
    const char *const *include;
    const char *const *exclude;
};

#define EXCLUDE_KEY(offset)                                                                                  \
    {                                                                                                        \
        "exclude", KEY_GLOBS, offset,                                                                        \
            .example = "['*.bak', old]",                                                                     \
            .help =                                                                                          \
                "Files and folders that match one of these globs are not read. Nor are `*.tmp`, `*.part`, "  \
                "`*.filepart`, `*.crdownload` and `*~`, unless a glob asks for that ending or this list is " \
                "`[]`."                                                                                      \
    }

/* `path` is below the root. */
bool selection_admits(const struct selection *selection, const char *path);
bool selection_excludes(const struct selection *selection, const char *path);

/* Whether it is what a file is called while it is being uploaded or saved. */
bool name_is_temporary(const char *name);
