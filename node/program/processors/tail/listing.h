/* Finds the files that a log consists of now. */
#pragma once

#include "node/program/base/failure.h"
#include "node/program/processors/tail/part.h"

/* Digests of the rotated files, which tell whether a listing still holds. */
struct listing_stamp {
    uint64_t names; /* Which name leads to which file. */
    uint64_t sizes;
};

/* Which files become parts: those that were written since the horizon, and are admitted. */
struct selection {
    struct parts *parts;
    uint64_t horizon_ns;
    bool (*admits)(void *context, const char *name, const struct stat *status);
    void *context;
};

/*
 * Selects from the plain files that match the glob, each once.
 * `pattern` and `live` may be NULL. The live file is left out, whatever names it has.
 */
bool list_rotated(const char *pattern, const struct log_part *live, const struct selection *selection,
                  struct listing_stamp *stamp, struct failure *failure);

/* Only stamps them. */
bool stamp_rotated(const char *pattern, const struct log_part *live, struct listing_stamp *stamp,
                   struct failure *failure);

void sort_by_age(struct parts *parts);
