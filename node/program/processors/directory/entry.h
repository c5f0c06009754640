/* What a name in the directory stands for. */
#pragma once

#include "node/program/processors/reader/reader.h"
#include "node/program/processors/tree.h"

struct folder {
    int fd;
    const char *path; /* From the root, with a slash at its end. Empty for the root. */
};

/*
 * Fills in the sighting's facts and `is_link`. For what is neither a file nor a folder, `refusal` completes
 * "skipping NAME, which is". Returns false with errno set.
 */
bool entry_look_up(const struct tree *tree, struct folder folder, struct sighting *sighting,
                   const char **refusal);

/* Returns -1 with errno set. */
int entry_open(const struct tree *tree, struct folder folder, const char *name, bool is_link);
