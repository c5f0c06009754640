/* Keeps `tail` from files that whoever writes to a log's directory has planted links to. See tree.h. */
#pragma once

#include "node/program/processors/tail/tail.h"

/*
 * Like open_plain_file() of the live file. The flow names it, so it may be a link to anywhere, unless that
 * is another user's link to a file that is not theirs.
 */
int open_live_file(const struct processor_host *host, const struct tail_config *config, struct stat *status);

/* Opens the directory that `pattern` names before its first wildcard. */
bool open_tree_of_glob(struct tree *tree, const struct processor_host *host, const char *pattern,
                       enum links links);

/* Whether the tree yields that very file under that name. ESTALE means that it yields another. */
bool tree_yields(const struct tree *tree, const char *name, const struct stat *status);
