/* Recognises the mirrors of other nodes' journals that a buddy keeps in its data directory. It only reads. */
#pragma once

#include "node/program/base/failure.h"

#include <flowring/flowring.h>

struct mirror_dir {
    char owner[FLOWRING_NAME_BYTES_MAX + 1]; /* Empty if one that was copied elsewhere does not say. */
    char buddy_dir[PATH_MAX];                /* The data directory that it lies in, or empty. */
    bool is_partial;
};

/* Returns false, and leaves all zeros, if the directory is no mirror. */
bool mirror_dir_identify(const char *path, struct mirror_dir *mirror);

/* "the mirror of b", or "a partial mirror of b". */
struct long_text mirror_dir_describe(const struct mirror_dir *mirror);

typedef void mirror_visitor(void *context, const char *path, const struct mirror_dir *mirror);

/* In the order of their owners' ids. */
bool mirrors_visit(const char *data_dir, mirror_visitor *visit, void *context, struct failure *failure);

/* Whether a node runs from it. */
bool data_dir_is_in_use(const char *path);
