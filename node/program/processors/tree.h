/*
 * A directory that a source reads and others may write to. Whatever they plant there, and whenever, it yields
 * none of the node's own files, and no file from elsewhere unless links are to be followed.
 *
 * A function that returns false or -1 leaves errno set, to one of these three if a file is off limits.
 */
#pragma once

#include "node/program/processors/processor.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

enum { TREE_OUTSIDE = EXDEV, TREE_PRIVATE = ENOKEY, TREE_UNTRUSTED = EKEYREJECTED };
enum { TREE_PRIVATE_FILES_MAX = 8 };

enum links { LINKS_INSIDE, LINKS_FOLLOW };

struct tree {
    int fd;
    char path[PATH_MAX]; /* Absolute, without links, and with a slash at its end. */
    enum links links;
    struct {
        dev_t device;
        ino_t inode;
    } private_files[TREE_PRIVATE_FILES_MAX]; /* The secret, keys and data directory, under any name. */
    size_t private_count;
};

/* The secret is replaced now and then, so keep a tree open only for one look at its files. */
bool tree_open(struct tree *tree, const struct processor_host *host, const char *path, enum links links);
void tree_close(struct tree *tree);

bool tree_is_private(const struct tree *tree, const struct stat *status);

/* Opens a folder by its path from the root, which is empty or ends with a slash. It follows no link. */
int tree_open_folder(const struct tree *tree, const char *path);

/* Opens what `path` leads to, with the flags of open(). It is absolute, or from the working directory. */
int tree_follow(const struct tree *tree, const char *path, int flags, struct stat *status);

/* Completes "skipping NAME, which is" for a file that is off limits. NULL for any other errno. */
const char *tree_refusal(int cause);
